/*
 * explain.c
 *		What EXPLAIN shows of a scan.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "fdw/explain.h"
#include "plan/plan.h"

static char *
deparse(const ForeignScanState *node, const ExplainState *es, Node *lifted)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Index relid = plan->scan.scanrelid > 0 ? plan->scan.scanrelid
										   : (Index) bms_next_member(ced_scanned_relids(plan), -1);
	List *context = set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, NIL);

	return deparse_expression(ced_plan_unlift(lifted, plan->fdw_exprs, relid), context, es->verbose,
							  false);
}

static void
show_expressions(const ForeignScanState *node, ExplainState *es, const char *label, List *exprs)
{
	if (exprs != NIL)
		ExplainPropertyText(label, deparse(node, es, (Node *) exprs), es);
}

static void
show_limit(const ForeignScanState *node, const CedPlan *plan, ExplainState *es)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	if (plan->limit_key != NULL)
		appendStringInfo(&text, "%s %s", plan->newest_first ? "highest" : "lowest",
						 deparse(node, es, plan->limit_key));
	else
		appendStringInfoString(&text, plan->newest_first ? "newest rows" : "oldest rows");
	foreach(cell, plan->limit_series)
		appendStringInfo(
			&text, "%s%s", foreach_current_index(cell) == 0 ? " of each " : ", ",
			quote_identifier(get_attname(plan->relid, (AttrNumber) lfirst_int(cell), false)));
	ExplainPropertyText("Pushed Limit", text.data, es);
}

static void
show_order(const ForeignScanState *node, const CedPlan *plan, ExplainState *es)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, plan->order)
	{
		CedOrderKey key = ced_order_key_unpack(lfirst(cell));

		appendStringInfo(&text, "%s%s%s", text.len > 0 ? ", " : "",
						 plan->kind == CED_PLAN_ROWS
							 ? quote_identifier(get_attname(plan->relid, key.attnum, false))
							 : deparse(node, es, list_nth(plan->keys, key.attnum - 1)),
						 key.descends ? " DESC" : "");
		if (key.nulls_first != key.descends)
			appendStringInfoString(&text, key.nulls_first ? " NULLS FIRST" : " NULLS LAST");
	}
	ExplainPropertyText("Pushed Order", text.data, es);
}

static void
show_obstacles(const CedPlan *plan, ExplainState *es)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, plan->obstacles)
		names = lappend(names, strVal(lfirst(cell)));
	if (names != NIL)
		ExplainPropertyList("Not Pushed", names, es);
}

static void
show_report(const CedReport *report, ExplainState *es)
{
	static const char *const labels[CED_NUM_COUNTERS] = {
		"Edge Chunks", "Cloud Chunks", "Skipped Chunks", "Migrations", "Fallbacks", "Cloud Bytes"};
	StringInfoData reasons;

	for (int i = 0; i < CED_NUM_COUNTERS; i++)
		ExplainPropertyInteger(labels[i], NULL, report->counters[i], es);
	if (report->lanes > 1)
		ExplainPropertyInteger("Cloud Connections", NULL, report->lanes, es);
	initStringInfo(&reasons);
	for (int i = 0; i < report->nreasons; i++)
		appendStringInfo(&reasons, "%s%s", i > 0 ? "; " : "", report->reasons[i]);
	if (reasons.len > 0)
		ExplainPropertyText("Reasons", reasons.data, es);
}

void
ced_explain_scan(ForeignScanState *node, const CedOperator *tree, const CedReport *report,
				 ExplainState *es)
{
	const CedPlan *plan = ced_plan_unpack(((ForeignScan *) node->ss.ps.plan)->fdw_private);
	bool collapses = plan->kind == CED_PLAN_COLLAPSED;

	if (plan->kind == CED_PLAN_COMBINE)
	{
		ExplainPropertyText("Combines", "partial groups", es);
		return;
	}
	if (plan->kind != CED_PLAN_ROWS && !collapses)
		ExplainPropertyText("Aggregates On", quote_identifier(get_rel_name(plan->relid)), es);
	show_expressions(node, es, "Pushed Filter",
					 plan->quals != NIL ? list_make1(make_ands_explicit(plan->quals)) : NIL);
	if (collapses && plan->keys == NIL)
		ExplainPropertyText("Collapsed By", "()", es);
	show_expressions(node, es, collapses ? "Collapsed By" : "Pushed Groups", plan->keys);
	show_expressions(node, es, "Pushed Aggregates", plan->aggregates);
	if (plan->limit != NIL)
		show_limit(node, plan, es);
	if (plan->order != NIL)
		show_order(node, plan, es);
	if (plan->sieve != NULL)
		show_expressions(node, es, "Sieved By", list_make1(plan->sieve));
	show_obstacles(plan, es);
	ced_operator_explain(tree, es);
	if (es->analyze)
		show_report(report, es);
}
