/*
 * untangle.h
 *		Reads the rows of groups again, whose trends could not be joined from their pieces.
 */
#ifndef CED_UNTANGLE_H
#define CED_UNTANGLE_H

#include "collab/part_set.h"
#include "engine/aggregate.h"

typedef struct CedUntangler CedUntangler;

/* Lives in the current context. */
extern CedUntangler *ced_untangler_create(CedHost *host, const Ced__ScanSpec *spec,
										  CedPartSet *parts);

/* The last part of the key is NULL.  Either call may append finished records to "out". */
extern void ced_untangler_add(CedUntangler *untangler, const char *key, size_t length,
							  const CedAggState *states, StringInfo out);
extern void ced_untangler_flush(CedUntangler *untangler, StringInfo out);

#endif
