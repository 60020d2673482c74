"""Making a first set of cases: from plan files, or a starter."""
