/*
 * scan_node.h
 *		A scan of one of our tables, as the leaf of a tree of stand-ins.
 */
#ifndef CED_SCAN_NODE_H
#define CED_SCAN_NODE_H

#include "upper/node.h"

extern const CedNodeKind ced_scan_kind;

#endif
