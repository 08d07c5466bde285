"""The life of a turn: submit, claim, finish, cancel and retry. Each .sql file is beside the module that calls it."""
