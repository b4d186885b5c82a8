/*
 * node.h
 *		An operator that stands in for one node of PostgreSQL's plan.
 *
 * It returns that node's rows, in the order that the node promises.  See README.md.
 */
#ifndef CED_NODE_H
#define CED_NODE_H

#include "miscadmin.h"

#include "upper/formula.h"
#include "upper/row_store.h"

typedef struct CedNode CedNode;

/* One key of an order.  Without an operator, it is enough that equal values come together. */
typedef struct CedWish
{
	int column;
	Oid ordering;
	Oid collation;
	bool nulls_first;
} CedWish;

/* Here a column is one of what "produce" returns. */
typedef struct CedNodeMethods
{
	/* The rows before the node's filter and select list; perhaps none.  NULL at the end. */
	const CedExecBatch *(*produce)(CedNode *node);

	/* The rest are optional.  The outer input is opened before the node, and closed before it. */
	void (*open)(CedNode *node);
	void (*close)(CedNode *node);
	int (*arrange)(CedNode *node, CedWish *wishes, int count);
	void (*narrow)(CedNode *node, int column, ScalarArrayOpExpr *test);
} CedNodeMethods;

/* What each kind of plan node needs to be stood in for */
typedef struct CedNodeKind
{
	const char *name;

	/* Beyond the filter and the select list.  NULL means always. */
	bool (*is_possible)(const Plan *plan);

	/* The other expressions that it computes, with a Var for each key.  NULL means none. */
	List *(*expressions)(const Plan *plan);

	/* The first is the node's own struct, of "size" bytes, with its CedNode filled in. */
	size_t size;
	void (*init)(CedNode *node);
	CedNodeMethods methods;
} CedNodeKind;

struct CedNode
{
	CedOperator op;
	const CedNodeKind *kind;
	PlanState *state;
	List *inputs;
	CedNode *outer; /* the first of them, unless they are an Append's */
	CedNode *inner;
	bool is_looped; /* opened again and again, with other parameters */
	int64 bound;	/* no more rows than this are read, unless it is 0 */

	CedShape shape; /* of what it returns */
	CedProgram *program;
	CedFormula *filter;
	CedFormula **outputs;

	/* While PostgreSQL's own node does the work */
	bool is_handed_over;
	bool core_has_ended;
	int64 core_rows;
	List *feeds;
	CedExecBatch core_batch;
	MemoryContext core_memory;
};

/* "wanted" numbers the node's columns from 0.  Without a kind, PostgreSQL's node makes the rows. */
extern CedNode *ced_node_create(const CedNodeKind *kind, PlanState *state, List *inputs,
								const Bitmapset *wanted);

#define ced_node_open(node) ced_operator_open(&(node)->op, NULL, NULL)
#define ced_node_next(node) ced_operator_next(&(node)->op)

/*
 * These two are for an open node that has returned nothing yet.  The first asks for an order, and
 * tells how many of its keys the rows will follow.  The second allows the node to leave out rows
 * whose value fails "column = ANY (values)"; the test has NULL for its first argument.
 */
extern int ced_node_arrange(CedNode *node, const CedWish *wishes, int count);
extern void ced_node_narrow(CedNode *node, int column, ScalarArrayOpExpr *test);

/* Methods for a node that only passes on the outer input's rows */
extern const CedExecBatch *ced_pass_rows(CedNode *node);
extern int ced_pass_wishes(CedNode *node, CedWish *wishes, int count);
extern void ced_pass_test(CedNode *node, int column, ScalarArrayOpExpr *test);

/*
 * Lets PostgreSQL's node do the rest, once for each of its inputs.  "*input" is where it finds
 * that one.  It will get the rows of "store" if there is one, and then those of "source", or else
 * of "rest".  The caller's "produce" returns NULL now, and is called again after the last row.
 */
extern void ced_node_hand_over(CedNode *node, PlanState **input, const CedRowStore *store,
							   CedNode *rest, const CedExecBatch *(*source)(CedNode *node));

/* Makes PostgreSQL's nodes forget a pass of a closed tree. */
extern void ced_node_rescan(CedNode *node);

/* For a node's "expressions": appends a Var for each of these columns of the outer input. */
extern List *ced_append_keys(List *list, const Plan *plan, const AttrNumber *columns, int count);
extern Oid ced_input_type(const Plan *plan, AttrNumber column);

static inline size_t
ced_work_mem(void)
{
	return (size_t) work_mem * 1024;
}

#endif
