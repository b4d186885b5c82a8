/*
 * expr.h
 *		Evaluates the expressions of a spec, a page at a time.
 */
#ifndef CED_EXPR_H
#define CED_EXPR_H

#include "engine/operation.h"
#include "engine/scope.h"

/* NULL for columns, constants, the operations that choose a value, and unknown ones. */
extern const CedOperation *ced_operation(Ced__Expr__Op op);

/* The result holds for "rows" alone, and only they can raise an error. */
extern CedVector *ced_expr_evaluate(CedScan *scan, uint32 expr, const CedRows *rows);

/*
 * Statistics in scope of which "nvalues" is exact, but "min" and "max" need not be
 * reached.  Returns false if the statistics of the columns give none.
 */
extern bool ced_expr_bounds(CedScan *scan, uint32 expr, CedStats *bounds);

/* The statistics in scope if the expression is a bare column, else NULL. */
static inline const CedStats *
ced_expr_stats(CedScan *scan, uint32 expr)
{
	const Ced__Expr *node = scan->spec->exprs[expr];

	return node->op == CED__EXPR__OP__COLUMN ? ced_scan_stats(scan, node->column) : NULL;
}

#endif
