/*
 * partitions.h
 *		Tells whether a statement may touch a table of ours, without disturbing one that does not.
 */
#ifndef CED_PARTITIONS_H
#define CED_PARTITIONS_H

/* Whether a table that the caller has locked is ours, or has such a partition.  Takes no lock. */
extern bool ced_has_segments(Oid relid);

#endif
