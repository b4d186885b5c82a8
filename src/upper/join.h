/*
 * join.h
 *		Makes the rows of a join, once a method has found the partners of the outer rows.
 */
#ifndef CED_JOIN_H
#define CED_JOIN_H

#include "upper/comparison.h"
#include "upper/node.h"

typedef struct CedJoin CedJoin;

struct CedJoin
{
	CedNode node;

	/*
	 * The method's.  "match" takes some leading rows of "pending" into "chunk", or none if it has
	 * only made headway.  The partners of each are the stored rows [first, end), or those which
	 * "places" lists there.  Or it takes one row and sets "stream", which returns its partners.
	 */
	void (*match)(CedJoin *join);
	const CedExecBatch *(*stream)(CedJoin *join);
	const CedExecBatch *outer;
	CedRows pending;
	CedRows chunk;
	uint32 first[CED_PAGE_ROWS];
	uint32 end[CED_PAGE_ROWS];
	bool is_uniform; /* all have the one partner, or none, of the first; only its are set */
	const uint32 *places;
	CedRowStore *store; /* the inner columns, and then the keys */
	bool is_empty;		/* it has no rows at all */

	/* The equalities that the method sees to */
	int nkeys;
	CedComparison *keys; /* their columns count the keys */
	CedProgram *programs[2];
	CedFormula **operands[2];
	CedVector **outer_keys;
	CedVector **inner_row; /* a batch as the store takes it */

	JoinType type;
	CedFormula *condition;
	uint32 taken; /* partners of the first row of the chunk */
	bool has_match;
	bool *inner_matched; /* for a right join */
	uint32 inner_checked;
	CedShape outer_shape;
	CedShape inner_shape;
	CedVector **outer_vectors;
	CedVector **inner_vectors;
	CedExecBatch batch;
};

/* For a method's "is_possible" and "expressions", with its list of equalities */
extern bool ced_join_is_possible(const Plan *plan, List *equalities);
extern List *ced_join_expressions(const Plan *plan, List *equalities);

/* With "keeps_all", the store has each column that PostgreSQL's node would need. */
extern void ced_join_init(CedJoin *join, List *equalities, bool keeps_all);

/* Computes the keys of a batch of the inner input, into "inner_row".  Both stay valid together. */
extern void ced_join_load_inner(CedJoin *join, const CedExecBatch *batch);

/* Whether outer rows without a partner are returned, or inner ones */
extern bool ced_join_keeps_outer(const CedJoin *join);
extern bool ced_join_keeps_inner(const CedJoin *join);

extern const CedExecBatch *ced_join_produce(CedNode *node);
extern int ced_join_arrange(CedNode *node, CedWish *wishes, int count);
extern void ced_join_narrow(CedNode *node, int column, ScalarArrayOpExpr *test);

#endif
