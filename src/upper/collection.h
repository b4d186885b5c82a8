/*
 * collection.h
 *		Aggregates that need all the values of a group at once.
 *
 * These have DISTINCT, ORDER BY or WITHIN GROUP.  Their groups come one after another.
 */
#ifndef CED_COLLECTION_H
#define CED_COLLECTION_H

#include "upper/key_table.h"
#include "upper/transition.h"

typedef struct CedCollection CedCollection;

static inline bool
ced_needs_collection(const Aggref *aggregate)
{
	return aggregate->aggorder != NIL || aggregate->aggdistinct != NIL;
}

extern bool ced_can_collect(const Aggref *aggregate);

/* What a collection takes for each row of its input */
extern size_t ced_collection_row_size(const Aggref *aggregate);

/* Lives in the current context.  The transition's memory must be its own. */
extern CedCollection *ced_collection_create(CedTransition *transition, const Aggref *aggregate);
extern void ced_collection_clear(CedCollection *collection);
extern void ced_collection_add(CedCollection *collection, const CedRows *rows,
							   const CedNumbering *numbering);

/* As ced_transition_finish(), for any aggregate that shares the transition. */
extern NullableDatum ced_collection_finish(CedCollection *collection, const Aggref *aggregate,
										   uint32 group, const NullableDatum *direct);

#endif
