/*
 * formula.h
 *		Evaluates the expressions of a plan node, a batch at a time.
 *
 * The engine computes what it knows.  For any other part PostgreSQL's own function is called,
 * and the engine goes on from its results.  Only the rows that are asked for can raise an error.
 */
#ifndef CED_FORMULA_H
#define CED_FORMULA_H

#include "engine/scope.h"
#include "plan/spec_builder.h"
#include "upper/column.h"

/* What the formulas over one stream of batches share */
typedef struct CedProgram
{
	ExprContext *context; /* its memory for a tuple lasts for a batch */
	MemoryContext memory;

	/* Where a batch has the inner input's columns, and the results of these calls */
	int first_inner;
	int first_call;
	List *calls; /* aggregates or window functions */

	Bitmapset *used; /* the columns that its formulas read */
	const CedExecBatch *batch;
	uint64 batch_number;
} CedProgram;

typedef struct CedFormula CedFormula;

/* Whether a batch at a time gives what a row at a time would, for an expression or a list. */
extern bool ced_can_compute(Node *node);

/* The aggregates or window functions of an expression, each once. */
extern List *ced_find_calls(Node *node);

/* These two live in the current context, and not until the executor ends. */
extern ExprContext *ced_pass_context(EState *estate);
extern CedProgram *ced_program_create(EState *estate);

/* Ends the life of all that was computed for the previous batch. */
extern void ced_program_bind(CedProgram *program, const CedExecBatch *batch);

/* A condition is a list, of which all must be true. */
extern CedFormula *ced_formula_create(CedProgram *program, Node *node);
extern CedFormula *ced_condition_create(CedProgram *program, List *clauses);

/* The column that a formula merely reads, or -1. */
extern int ced_formula_column(const CedFormula *formula);

extern CedVector *ced_formula_values(CedFormula *formula, const CedRows *rows);
extern void ced_condition_apply(CedFormula *condition, CedRows *rows);

/*
 * For other users of the engine: restate a node for the program, translate it with a new
 * translator, and make a scan of that.  Enter the scan for each batch.
 */
extern void *ced_program_restate(CedProgram *program, Node *node);
extern CedTranslator *ced_program_translator(void);
extern CedScan *ced_program_scan(CedProgram *program, CedTranslator *t);

#endif
