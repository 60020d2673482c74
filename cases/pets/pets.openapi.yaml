openapi: 3.0.3
info: {title: Pet shop, version: "1"}
servers:
  - url: https://pets.example/v1
paths:
  /pets:
    get:
      operationId: listPets
      summary: List the pets of one kind.
      parameters:
        - {name: kind, in: query, schema: {type: string}}
      responses:
        "200": {description: The pets.}
  /pets/{petId}/reservations:
    post:
      operationId: reservePet
      summary: Reserve a pet for a customer.
      parameters:
        - {name: petId, in: path, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                customer: {type: string}
                days: {type: integer}
      responses:
        "201": {description: The reservation.}
