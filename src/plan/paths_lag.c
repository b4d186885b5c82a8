/*
 * paths_lag.c
 *		Replaces a WindowAgg that computes only lag() and lead() at constant offsets.
 *
 * WindowAgg passes each row through a tuplestore, which takes several times as
 * long as our scan takes to make the row.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "plan/paths_lag.h"

/* Bounds the rows in memory */
#define MAX_OFFSET 64

static int
direction(const WindowFunc *function)
{
	switch (function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return -1;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return 1;
		default:
			return 0;
	}
}

/* Returns 0 for a function that the node cannot compute. */
static int
offset_of(const WindowFunc *function)
{
	const Const *rows = list_length(function->args) > 1 ? lsecond(function->args) : NULL;

	if (rows == NULL)
		return direction(function);
	if (direction(function) == 0 || !IsA(rows, Const) || rows->constisnull ||
		DatumGetInt32(rows->constvalue) < 0 || DatumGetInt32(rows->constvalue) > MAX_OFFSET)
		return 0;
	return direction(function) * DatumGetInt32(rows->constvalue);
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *inputs)
{
	const WindowClause *window = linitial(path->custom_private);
	CustomScan *node = makeNode(CustomScan);
	Plan *input = linitial(inputs);
	List *offsets = NIL;
	ListCell *cell;

	node->scan.plan.targetlist = tlist;
	outerPlan(node) = input;
	node->flags = path->flags;
	node->methods = GetCustomScanMethods(CED_LAG_NODE, false);
	node->custom_scan_tlist = copyObject(input->targetlist);
	foreach(cell, lsecond(path->custom_private))
	{
		WindowFunc *function = lfirst(cell);
		AttrNumber column = (AttrNumber) (list_length(node->custom_scan_tlist) + 1);

		node->custom_scan_tlist = lappend(node->custom_scan_tlist,
										  makeTargetEntry((Expr *) function, column, NULL, false));
		offsets = lappend_int(offsets, offset_of(function));
		node->custom_exprs = lappend(lappend(node->custom_exprs, linitial(function->args)),
									 list_length(function->args) > 2
										 ? lthird(function->args)
										 : makeNullConst(function->wintype, -1, InvalidOid));
	}
	node->custom_private = list_make2(offsets, window->partitionClause);
	return &node->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = CED_LAG_NODE,
											   .PlanCustomPath = make_plan};

static Path *
replace_windows(PlannerInfo *root, Path *path)
{
	WindowAggPath *window = (WindowAggPath *) path;
	const WindowClause *last = llast(root->parse->windowClause);
	CustomPath *ours;
	List *functions;
	ListCell *cell;

	if (IsA(path, SortPath) || IsA(path, IncrementalSortPath))
		((SortPath *) path)->subpath = replace_windows(root, ((SortPath *) path)->subpath);
	if (!IsA(path, WindowAggPath))
		return path;
	window->subpath = replace_windows(root, window->subpath);
	functions = find_window_functions((Node *) path->pathtarget->exprs, last->winref)
					->windowFuncs[window->winclause->winref];
	foreach(cell, functions)
		if (offset_of(lfirst(cell)) == 0)
			return path;

	/* WindowAgg checks a frame's offsets, though these functions ignore the frame. */
	if (window->qual != NIL || window->winclause->startOffset != NULL ||
		window->winclause->endOffset != NULL)
		return path;
	ours = makeNode(CustomPath);
	ours->path = *path;
	ours->path.type = T_CustomPath;
	ours->path.pathtype = T_CustomScan;
	ours->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	ours->custom_paths = list_make1(window->subpath);
	ours->custom_private = list_make2(window->winclause, functions);
	ours->methods = &path_methods;
	return &ours->path;
}

static bool
reads_our_rows(const PlannerInfo *root)
{
	if (root->parse->hasAggs || root->parse->groupClause != NIL || root->parse->groupingSets != NIL)
		return false;
	for (int i = 1; i < root->simple_rel_array_size; i++)
		if (ced_is_our_rel(root->simple_rel_array[i]))
			return true;
	return false;
}

void
ced_add_lag_paths(const CedStep *step)
{
	ListCell *cell;

	if (step->kind == UPPERREL_WINDOW && reads_our_rows(step->root))
		foreach(cell, step->rel->pathlist)
			lfirst(cell) = replace_windows(step->root, lfirst(cell));
}

static Node *
as_plain_calls(Node *node, void *context)
{
	const WindowFunc *function = (WindowFunc *) node;

	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_mutator(node, as_plain_calls, context);
	return (Node *) makeFuncExpr(function->winfnoid, function->wintype, function->args,
								 function->wincollid, function->inputcollid, COERCE_EXPLICIT_CALL);
}

/*
 * Once references are set, a scan tuple's expressions serve only EXPLAIN, which
 * cannot print a window function without a WindowAgg.
 */
void
ced_finish_lag_plan(const CedStep *step)
{
	CustomScan *node = (CustomScan *) step->node;

	if (IsA(node, CustomScan) && strcmp(node->methods->CustomName, CED_LAG_NODE) == 0)
		node->custom_scan_tlist = (List *) as_plain_calls((Node *) node->custom_scan_tlist, NULL);
}
