\echo Use "ALTER EXTENSION ced_fdw UPDATE" to load this file. \quit
