/*
 * frozen.h
 *		The functions with which users freeze, thaw and recompute a range of windows.
 */
#ifndef CED_FROZEN_H
#define CED_FROZEN_H

#include "fmgr.h"

#include "write/rollup_changes.h"

/* An argument of any type that is not NULL, as a value of the source's time column. */
extern int64 ced_time_argument(FunctionCallInfo fcinfo, int place, Oid source);

/* A rollup can hold up its source's writers and retention, as a trigger could. */
extern void ced_check_may_follow(Oid source);

#endif
