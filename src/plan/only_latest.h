/*
 * only_latest.h
 *		Finds the scans that need only the latest rows of each series.
 */
#ifndef CED_ONLY_LATEST_H
#define CED_ONLY_LATEST_H

#include "plan/pass.h"

/* Sets "only_latest" for each table.  It must see the aggregates as the query has them. */
extern void ced_find_only_latest(const CedStep *step);

#endif
