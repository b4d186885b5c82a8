/*
 * groups.h
 *		The groups of an aggregation scan, with their partial states.
 *
 * Outside the table a group is a record: its key (see keys.h), then the state
 * of each aggregate.  The cloud, parallel workers and the spill file
 * all deal in strings of such records.
 */
#ifndef CED_GROUPS_H
#define CED_GROUPS_H

#include "engine/aggregate.h"
#include "engine/keys.h"
#include "engine/scan.h"

/* The layout of a spec's records, and the one that was read last */
typedef struct CedRecord
{
	const Ced__ScanSpec *spec;
	CedAggregate *aggregates;
	size_t states_size;

	const char *key; /* where it was read */
	size_t key_length;
	CedKeyPart *parts;
	char *states; /* an aligned copy; at first, the states of no rows */
} CedRecord;

/* Lives in the current context.  "functions", unless NULL, stand in for those of each aggregate. */
extern CedRecord *ced_record_create(const Ced__ScanSpec *spec, const CedAggFunctions *functions);
extern void ced_record_read(CedRecord *record, CedCursor *in);

static inline void *
ced_record_state(const CedRecord *record, size_t aggregate)
{
	return record->states + record->aggregates[aggregate].offset;
}

static inline CedCursor
ced_records_in(const char *bytes, size_t length)
{
	return (CedCursor){bytes, length, "a list of groups"};
}

typedef struct CedGroups CedGroups;

/* The table lives in the current context, and takes over "record". */
extern CedGroups *ced_groups_create(CedScan *scan, CedRecord *record);

/* The states of a group, which is added if it is new.  They move when another one is. */
extern void *ced_groups_find(CedGroups *groups, const char *key, size_t length);

/* From now on, rows of groups that the table lacks go to states that are thrown away. */
extern void ced_groups_freeze(CedGroups *groups);

/*
 * Adds the chunk that the scan has entered.  Returns false after a page that
 * leaves the table larger than "memory_limit"; another call goes on from there.
 */
extern bool ced_groups_add_chunk(CedGroups *groups, size_t memory_limit);

/* Adds the next record of "in". */
extern void ced_groups_merge_record(CedGroups *groups, CedCursor *in);

extern uint32 ced_groups_count(const CedGroups *groups);
extern size_t ced_groups_memory(const CedGroups *groups);

/* Whether groups become final as time advances. */
extern bool ced_groups_follow_time(const CedGroups *groups);

/* Moves to "out" every group, or those that no row from "time" on can join. */
extern void ced_groups_take_all(CedGroups *groups, StringInfo out);
extern void ced_groups_take_final(CedGroups *groups, int64 time, StringInfo out);

/* The same for all, in portions.  Returns the next "first", or 0 once the table is empty. */
extern uint32 ced_groups_take_some(CedGroups *groups, uint32 first, uint32 most, StringInfo out);

#endif
