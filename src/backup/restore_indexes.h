/*
 * restore_indexes.h
 *		Marks a restored partitioned index valid although some partitions are ours.
 */
#ifndef CED_RESTORE_INDEXES_H
#define CED_RESTORE_INDEXES_H

#include "nodes/nodes.h"

/* Call after any statement of a restore. */
extern void ced_restore_validate_index(const Node *statement);

#endif
