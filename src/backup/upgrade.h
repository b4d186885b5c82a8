/*
 * upgrade.h
 *		Brings the segment files over in pg_upgrade.
 */
#ifndef CED_UPGRADE_H
#define CED_UPGRADE_H

#include "nodes/nodes.h"

/* Call before any utility statement in binary upgrade mode. */
extern void ced_upgrade_before(const Node *statement);

#endif
