-- A cloud keeps the pieces of an upload in a file, for an archive as for the cache.
DROP TABLE ced.piece;
