/*
 * paths_lag.h
 *		Plans lag() and lead() over our rows as a node that keeps only the few it needs.
 *
 * The node is a CustomScan with an outer plan.  Its scan tuple has that plan's
 * columns, and then one for each function.
 */
#ifndef CED_PATHS_LAG_H
#define CED_PATHS_LAG_H

#include "plan/pass.h"

#define CED_LAG_NODE "Lag and Lead"

/*
 * custom_private has a list of each function's offset, where negative ones look back, and then
 * the partition clause.  custom_exprs has two members for each: its argument and its default.
 */

extern void ced_add_lag_paths(const CedStep *step);
extern void ced_finish_lag_plan(const CedStep *step);

#endif
