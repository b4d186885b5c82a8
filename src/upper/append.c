/*
 * append.c
 *		Stands in for the nodes that only pass rows on: Append, Result, Subquery Scan, Materialize.
 */
#include "postgres.h"

#include "upper/kinds.h"

typedef struct Appending
{
	CedNode node;
	int current;
	List *columns; /* each input is narrowed by these when its turn comes */
	List *tests;
} Appending;

static bool
append_is_possible(const Plan *plan)
{
	return !plan->parallel_aware && ((const Append *) plan)->nasyncplans == 0;
}

static const CedExecBatch *
append_produce(CedNode *node)
{
	Appending *append = (Appending *) node;

	for (; append->current < list_length(node->inputs); append->current++)
	{
		CedNode *input = list_nth(node->inputs, append->current);
		const CedExecBatch *batch;

		if (input->op.state == CED_OPERATOR_CLOSED)
		{
			ced_node_open(input);
			for (int i = 0; i < list_length(append->tests); i++)
				ced_node_narrow(input, list_nth_int(append->columns, i),
								list_nth(append->tests, i));
		}
		if ((batch = ced_node_next(input)) != NULL)
			return batch;
	}
	return NULL;
}

static void
append_narrow(CedNode *node, int column, ScalarArrayOpExpr *test)
{
	Appending *append = (Appending *) node;

	append->columns = lappend_int(append->columns, column);
	append->tests = lappend(append->tests, test);
}

const CedNodeKind ced_append_kind = {
	.name = "Append",
	.is_possible = append_is_possible,
	.size = sizeof(Appending),
	.methods = {.produce = append_produce, .narrow = append_narrow}};

static bool
projection_is_possible(const Plan *plan)
{
	return !IsA(plan, Result) ||
		   (outerPlan(plan) != NULL && ((const Result *) plan)->resconstantqual == NULL);
}

const CedNodeKind ced_projection_kind = {
	.name = "Projection",
	.is_possible = projection_is_possible,
	.size = sizeof(CedNode),
	.methods = {.produce = ced_pass_rows, .arrange = ced_pass_wishes, .narrow = ced_pass_test}};
