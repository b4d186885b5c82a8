-- Where the rows begin that the archive has of a segment.  Release 0.2 did not note that.
ALTER TABLE ced.shipped ADD min_time bigint;
