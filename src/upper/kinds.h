/*
 * kinds.h
 *		The plan nodes that have a stand-in, each defined in the file of its name.
 */
#ifndef CED_KINDS_H
#define CED_KINDS_H

#include "upper/node.h"

extern const CedNodeKind ced_append_kind;
extern const CedNodeKind ced_projection_kind; /* also in append.c */
extern const CedNodeKind ced_group_kind;
extern const CedNodeKind ced_hash_join_kind;
extern const CedNodeKind ced_loop_join_kind;
extern const CedNodeKind ced_merge_join_kind;
extern const CedNodeKind ced_sort_kind;
extern const CedNodeKind ced_window_kind;

#endif
