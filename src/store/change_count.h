/*
 * change_count.h
 *		Tells a writer cheaply whether a table's manifest may have changed.
 */
#ifndef CED_CHANGE_COUNT_H
#define CED_CHANGE_COUNT_H

typedef struct CedChangeCount
{
	uint64 others;	  /* changes by other processes; tables may share a counter */
	uint64 own;		  /* changes by this one */
	uint64 rollbacks; /* of its subtransactions */
} CedChangeCount;

extern void ced_change_count_init(void);
extern void ced_change_count_advance(Oid relid);
extern CedChangeCount ced_change_count(Oid relid);

/* Counts the changes of other processes, and our own rollbacks. */
static inline uint64
ced_change_count_disturbances(Oid relid)
{
	return ced_change_count(relid).others + ced_change_count(relid).rollbacks;
}

/* For a change that outdates nothing which this process has read, such as a lock of its own. */
extern void ced_change_count_advance_for_others(Oid relid);

#endif
