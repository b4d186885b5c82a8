/*
 * groups.h
 *		The groups of an aggregation scan, with their partial states.
 *
 * Outside the table a group is a record: its key (see keys.h), then one
 * CedAggState for each aggregate.  The cloud, parallel workers and the spill
 * file all deal in strings of such records.
 */
#ifndef CED_GROUPS_H
#define CED_GROUPS_H

#include "engine/aggregate.h"
#include "engine/keys.h"

typedef struct CedGroups CedGroups;

/* The table lives in the current context. */
extern CedGroups *ced_groups_create(CedScan *scan);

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

/*
 * Steps over the next record and returns the length of its key.  "parts" and
 * "states", unless NULL, receive its contents.
 */
extern size_t ced_group_record_read(const Ced__ScanSpec *spec, CedCursor *in, CedKeyPart *parts,
									CedAggState *states);

#endif
