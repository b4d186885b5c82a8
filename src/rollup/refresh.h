/*
 * refresh.h
 *		Computes the windows of a rollup that have changed.
 */
#ifndef CED_REFRESH_H
#define CED_REFRESH_H

#include "store/followers.h"

/* Computes all of a rollup that is not yet listed, and sets the lengths of its windows. */
extern void ced_rollup_fill(CedRollup *rollup, Snapshot snapshot);

#endif
