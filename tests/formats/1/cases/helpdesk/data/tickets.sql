CREATE TABLE tickets (id INTEGER PRIMARY KEY, customer TEXT, topic TEXT, team TEXT, opened TEXT);
INSERT INTO tickets VALUES (41, 'Northwind', 'delivery', 'support', '2024-05-02T14:00');
