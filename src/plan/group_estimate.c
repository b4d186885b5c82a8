/*
 * group_estimate.c
 *		Counts a key's values by what the engine would do to get them.
 *
 * PostgreSQL takes an expression to have as many values as its column, which for
 * a function of the time is one for each row.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "plan/group_estimate.h"

static double
count_windows(const Ced__Window *window, double span)
{
	double width =
		window->months > 0 ? window->months * 30.0 * USECS_PER_DAY : (double) window->width;

	return span / width + 1;
}

/* For a function of the time alone that is not simply a window. */
static double
count_times(const CedTranslator *t, double span)
{
	ListCell *cell;

	foreach(cell, t->exprs)
		if (((Ced__Expr *) lfirst(cell))->window != NULL)
			return count_windows(((Ced__Expr *) lfirst(cell))->window, span);
	return DEFAULT_NUM_DISTINCT;
}

/* The number of values that an expression can have at all, or 0 if that is not known. */
static double
count_outcomes(const CedTranslator *t, const Ced__Expr *expr)
{
	double count = 0;

	if (expr->type == BOOLOID)
		return 2;
	if (expr->op == CED__EXPR__OP__BUCKET)
		return (double) expr->n_bounds + 1;
	if (expr->op != CED__EXPR__OP__CHOOSE)
		return expr->op == CED__EXPR__OP__CONSTANT;
	for (size_t i = 0; i < expr->n_args; i++)
	{
		double of_branch = count_outcomes(t, ced_translated(t, (int) expr->args[i]));

		if (of_branch == 0)
			return 0;
		count += of_branch;
	}
	return count;
}

CedGroupEstimate
ced_estimate_groups(PlannerInfo *root, RelOptInfo *rel, List *keys, double rows, double time_share)
{
	const CedRelInfo *info = rel->fdw_private;
	double span = info->time_span * time_share;
	CedGroupEstimate estimate = {.rows = rows};
	double windows = 1;
	double outcomes = 1;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		CedTranslator *t = ced_translator_create(info->table, NULL);
		List *lifted = NIL;
		Node *expr = lfirst(cell);
		bool is_label;
		const Ced__GroupKey *key =
			ced_translate_key(t, ced_plan_lift(root, rel->relid, expr, &lifted), &is_label);
		const Ced__Expr *input = key != NULL ? ced_translated(t, (int) key->expr) : NULL;
		bool is_column = input != NULL && input->op == CED__EXPR__OP__COLUMN;

		if (input == NULL || (is_column && key->window == NULL) ||
			(list_length(t->columns) > 1 && count_outcomes(t, input) == 0))
			others = lappend(others, expr);
		else if (input->op == CED__EXPR__OP__CONSTANT)
			windows = Max(windows, DEFAULT_NUM_DISTINCT); /* of a width not known yet */
		else if (count_outcomes(t, input) > 0)
			outcomes *= count_outcomes(t, input);
		else
		{
			double count =
				key->window != NULL ? count_windows(key->window, span) : count_times(t, span);

			windows = Max(windows, count);
			if (is_column && count > estimate.finest_window.count)
				estimate.finest_window =
					(CedWindowKey){expr, rel->relids, foreach_current_index(cell), count};
		}
	}
	if (others != NIL)
		outcomes *= estimate_num_groups(root, others, rows, NULL, NULL);
	estimate.groups = clamp_row_est(Min(windows * outcomes, rows));
	return estimate;
}

/*
 * Decoding costs what it does in a series scan, and making no tuples saves the
 * rest.  Unless rows are filtered, only the pages on a group's border are decoded.
 */
Cost
ced_estimate_aggregation(RelOptInfo *rel, const CedTranslator *t, int nresults,
						 const CedEffort *effort, const CedGroupEstimate *estimate)
{
	double rows = estimate->rows;
	int columns = bms_num_members(((CedRelInfo *) rel->fdw_private)->needed);
	bool filtered = rows < effort->rows_read * 0.9 || t->can_fail || t->predicates != NIL;
	double decoded =
		Min(effort->rows_read, (filtered ? rows : estimate->groups - 1) * CED_PAGE_ROWS);
	int computed = 0;
	ListCell *cell;

	foreach(cell, t->exprs)
		computed += ((const Ced__Expr *) lfirst(cell))->n_args > 0;
	return (decoded * columns + Min(decoded, rows) * (computed + nresults)) * ced_value_cost() +
		   estimate->groups * nresults * cpu_operator_cost / 4;
}
