/*
 * formula.c
 *		Cuts an expression into parts for the engine and calls of PostgreSQL, and runs them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "engine/expr.h"
#include "engine/filter.h"
#include "engine/scan.h"
#include "plan/plan.h"
#include "plan/translate.h"
#include "upper/ascii.h"
#include "upper/formula.h"

/* A call remembers about this many sets of arguments within a batch. */
#define MEMORY_BITS 9

typedef enum Method
{
	COLUMN,
	CONSTANT,
	ENGINE,
	CHOICE,	  /* CASE or COALESCE, of a type that the engine lacks */
	FUNCTION, /* a strict one of PostgreSQL's, on formulas */
	EXECUTOR  /* anything else, on the columns in it */
} Method;

struct CedFormula
{
	CedProgram *program;
	Method method;
	CedCarrier carrier;
	CedVector *result;

	/* The rows of that batch which "last" holds */
	CedVector *last;
	uint64 batch_number;
	CedRows known;

	int number; /* of the column, or of the engine's expression or predicate */
	CedScan *scan;
	int nargs;
	CedFormula **args;
	List *tests; /* one for each argument of a CASE but the last */
	FunctionCallInfo call;
	ExprState *expression;
	TupleTableSlot *slot;
};

/* What the engine takes for the columns of a scan */
typedef struct Operands
{
	CedProgram *program;
	List *nodes;
	CedFormula *formulas[FLEXIBLE_ARRAY_MEMBER]; /* made on first use */
} Operands;

static bool
is_beyond_batches(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return IsA(node, GroupingFunc) || IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, is_beyond_batches, NULL);
}

bool
ced_can_compute(Node *node)
{
	return !is_beyond_batches(node, NULL) && !contain_volatile_functions(node) &&
		   !expression_returns_set(node);
}

static bool
find_calls(Node *node, List **calls)
{
	if (node == NULL || !(IsA(node, Aggref) || IsA(node, WindowFunc)))
		return expression_tree_walker(node, find_calls, calls);
	*calls = list_append_unique(*calls, node);
	return false;
}

List *
ced_find_calls(Node *node)
{
	List *calls = NIL;

	find_calls(node, &calls);
	return calls;
}

ExprContext *
ced_pass_context(EState *estate)
{
	ExprContext *context = CreateStandaloneExprContext();

	context->ecxt_per_query_memory = estate->es_query_cxt;
	context->ecxt_param_exec_vals = estate->es_param_exec_vals;
	context->ecxt_param_list_info = estate->es_param_list_info;
	context->ecxt_estate = estate;
	return context;
}

CedProgram *
ced_program_create(EState *estate)
{
	CedProgram *program = palloc0(sizeof(CedProgram));

	program->context = ced_pass_context(estate);
	program->memory = CurrentMemoryContext;
	return program;
}

void
ced_program_bind(CedProgram *program, const CedExecBatch *batch)
{
	ResetExprContext(program->context);
	program->batch = batch;
	program->batch_number++;
}

static int
position(List *nodes, Node *node)
{
	int i = 0;

	Assert(list_member(nodes, node));
	while (!equal(list_nth(nodes, i), node))
		i++;
	return i;
}

static Node *
make_column(int column, Node *like)
{
	return (Node *) makeVar(1, (AttrNumber) (column + 1), exprType(like), exprTypmod(like),
							exprCollation(like), 0);
}

/* Turns all that is read from a batch into Vars that number its columns. */
static Node *
restate(Node *node, CedProgram *program)
{
	const Var *var = (Var *) node;
	int column;

	if (node != NULL && IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		node = ced_spell_out_case((CaseExpr *) node);
	if (node == NULL || !(IsA(node, Var) || list_member(program->calls, node)))
		return expression_tree_mutator(node, restate, program);
	column = IsA(node, Var)
				 ? var->varattno - 1 + (var->varno == INNER_VAR ? program->first_inner : 0)
				 : program->first_call + position(program->calls, node);
	program->used = bms_add_member(program->used, column);
	return make_column(column, node);
}

void *
ced_program_restate(CedProgram *program, Node *node)
{
	return restate(node, program);
}

static CedFormula *compile(CedProgram *program, Node *node, bool try_engine);

static CedVector *
supply(void *arg, uint32 column, const CedRows *rows)
{
	Operands *operands = arg;

	if (operands->formulas[column] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(operands->program->memory);

		operands->formulas[column] =
			compile(operands->program, list_nth(operands->nodes, (int) column), false);
		MemoryContextSwitchTo(caller);
	}
	return ced_formula_values(operands->formulas[column], rows);
}

CedTranslator *
ced_program_translator(void)
{
	static const NullableDatum no_params;
	CedTranslator *t = ced_translator_create(NULL, &no_params);

	t->takes_operands = true;
	return t;
}

CedScan *
ced_program_scan(CedProgram *program, CedTranslator *t)
{
	CedScan *scan = ced_scan_create(ced_translator_finish(t));
	Operands *operands =
		palloc0(offsetof(Operands, formulas) + list_length(t->operands) * sizeof(CedFormula *));

	operands->program = program;
	operands->nodes = t->operands;
	scan->supply = supply;
	scan->supplier = operands;
	return scan;
}

static CedFormula *
create(CedProgram *program, Method method, Oid type)
{
	CedFormula *formula = palloc0(sizeof(CedFormula));

	formula->program = program;
	formula->method = method;
	formula->carrier = ced_carrier(type);
	if (method != COLUMN && method != ENGINE)
		formula->result = ced_vector_create(CurrentMemoryContext, formula->carrier.type);
	return formula;
}

static CedFormula *
with_args(CedFormula *formula, List *args)
{
	formula->nargs = list_length(args);
	formula->args = palloc(formula->nargs * sizeof(CedFormula *));
	for (int i = 0; i < formula->nargs; i++)
		formula->args[i] = compile(formula->program, list_nth(args, i), true);
	return formula;
}

static CedFormula *
compile_condition(CedProgram *program, Node *node)
{
	CedFormula *formula = create(program, ENGINE, BOOLOID);
	CedTranslator *t = ced_program_translator();

	formula->number = ced_translate_predicate(t, node);
	Assert(formula->number >= 0);
	formula->scan = ced_program_scan(program, t);
	return formula;
}

static CedFormula *
compile_case(CedProgram *program, const CaseExpr *choice)
{
	CedFormula *formula = create(program, CHOICE, choice->casetype);
	List *values = NIL;

	foreach_ptr(CaseWhen, when, choice->args)
	{
		formula->tests = lappend(formula->tests, compile_condition(program, (Node *) when->expr));
		values = lappend(values, when->result);
	}
	return with_args(formula, lappend(values, choice->defresult));
}

static CedFormula *
compile_function(CedProgram *program, Node *node, Oid function, List *args)
{
	CedFormula *formula = with_args(create(program, FUNCTION, exprType(node)), args);
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	fmgr_info(function, info);
	fmgr_info_set_expr(node, info);
	ced_ascii_speed_up(info, exprInputCollation(node));
	formula->call = palloc0(SizeForFunctionCallInfo(formula->nargs));
	InitFunctionCallInfoData(*formula->call, info, (short) formula->nargs, exprInputCollation(node),
							 NULL, NULL);
	return formula;
}

static Node *
renumber(Node *node, List *columns)
{
	if (node != NULL && IsA(node, Var))
		return make_column(position(columns, node), node);
	return expression_tree_mutator(node, renumber, columns);
}

/* A subplan wants a parent, and leaves things with the executor.  Its own node must not know it. */
static ExprState *
prepare_expression(const CedProgram *program, Expr *expr)
{
	EState *estate = program->context->ecxt_estate;
	MemoryContext caller;
	ResultState *parent;
	ExprState *state;

	if (!contain_subplans((Node *) expr))
		return ExecInitExprWithParams(expr, estate->es_param_list_info);
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	parent = makeNode(ResultState);
	parent->ps.state = estate;
	state = ExecInitExpr(copyObject(expr), &parent->ps);
	MemoryContextSwitchTo(caller);
	return state;
}

static CedFormula *
compile_for_executor(CedProgram *program, Node *node)
{
	List *columns = list_union(NIL, pull_var_clause(node, 0));
	CedFormula *formula = with_args(create(program, EXECUTOR, exprType(node)), columns);

	formula->slot = MakeSingleTupleTableSlot(ExecTypeFromExprList(columns), &TTSOpsVirtual);
	ExecStoreAllNullTuple(formula->slot);
	formula->expression = prepare_expression(program, (Expr *) renumber(node, columns));
	return formula;
}

/* NULL if the engine cannot do even the last step. */
static CedFormula *
compile_for_engine(CedProgram *program, Node *node)
{
	CedTranslator *t = ced_program_translator();
	int number = ced_translate_expr(t, node);
	CedFormula *formula;

	if (number < 0 || list_member_ptr(t->operands, node))
		return NULL;
	formula = create(program, ENGINE, exprType(node));
	formula->number = number;
	formula->scan = ced_program_scan(program, t);
	return formula;
}

static CedFormula *
compile(CedProgram *program, Node *node, bool try_engine)
{
	CedCarrier carrier = ced_carrier(exprType(node));
	CedFormula *formula = NULL;
	List *args = NIL;
	Oid function;

	check_stack_depth();
	while (IsA(node, RelabelType))
	{
		Node *inside = (Node *) ((RelabelType *) node)->arg;
		CedCarrier before = ced_carrier(exprType(inside));

		if (before.type != carrier.type || before.is_datum != carrier.is_datum)
			break;
		node = inside;
	}
	if (IsA(node, Var))
	{
		formula = create(program, COLUMN, exprType(node));
		formula->number = ((Var *) node)->varattno - 1;
		return formula;
	}
	if (IsA(node, Const))
	{
		const Const *constant = (Const *) node;

		formula = create(program, CONSTANT, constant->consttype);
		ced_vector_set_constant(
			formula->result, CED_PAGE_ROWS, constant->constisnull,
			constant->constisnull ? 0 : ced_datum_word(carrier, constant->constvalue));
		return formula;
	}
	if (!contain_var_clause(node))
		return compile_for_executor(program, node);
	if (try_engine && !carrier.is_datum && (formula = compile_for_engine(program, node)) != NULL)
		return formula;
	if (IsA(node, CaseExpr))
		return compile_case(program, (CaseExpr *) node);
	if (IsA(node, CoalesceExpr))
		return with_args(create(program, CHOICE, exprType(node)), ((CoalesceExpr *) node)->args);

	/* The executor also counts the calls of users' functions, and sets up their languages. */
	function = ced_called_function(node, &args);
	if (OidIsValid(function) && function < FirstGenbkiObjectId && func_strict(function))
		return compile_function(program, node, function, args);
	return compile_for_executor(program, node);
}

CedFormula *
ced_formula_create(CedProgram *program, Node *node)
{
	return compile(program, restate(node, program), true);
}

CedFormula *
ced_condition_create(CedProgram *program, List *clauses)
{
	return clauses != NIL ? compile_condition(program, restate((Node *) clauses, program)) : NULL;
}

int
ced_formula_column(const CedFormula *formula)
{
	return formula->method == COLUMN ? formula->number : -1;
}

void
ced_condition_apply(CedFormula *condition, CedRows *rows)
{
	if (condition == NULL || ced_rows_empty(rows))
		return;
	condition->scan->nrows = condition->program->batch->nrows;
	ced_filter_apply(condition->scan, condition->number, rows);
}

/* Each argument takes some of the rows that are left. */
static void
choose(CedFormula *formula, const CedRows *rows)
{
	CedVector *result = formula->result;
	int64 *words = ced_vector_begin(result, formula->program->batch->nrows);
	CedRows left = *rows;

	ced_rows_fill(&result->valid, 0);
	for (int i = 0; i < formula->nargs; i++)
	{
		CedRows taken = left;
		CedVector *values;
		const int64 *from;

		if (formula->tests != NIL && i < list_length(formula->tests))
			ced_condition_apply(list_nth(formula->tests, i), &taken);
		if (ced_rows_empty(&taken))
			continue;
		values = ced_formula_values(formula->args[i], &taken);
		if (formula->tests != NIL)
			ced_rows_subtract(&left, &taken);
		ced_rows_intersect(&taken, &values->valid);
		ced_rows_subtract(&left, &taken);
		ced_rows_unite(&result->valid, &taken);
		from = ced_words(values);
		ced_foreach_row(row, &taken)
			words[row] = from[row];
	}
	result->has_nulls = memcmp(&result->valid, rows, sizeof(CedRows)) != 0;
}

/* The arguments of a call, for one batch */
typedef struct Arguments
{
	CedVector **vectors;
	int nvarying;
	const int64 **varying; /* the words of those that differ between the rows */
	CedRows complete;	   /* the rows in which none is NULL */
	bool recur; /* they are worth looking for at any distance, and not just in the row before */
} Arguments;

static pg_attribute_always_inline NullableDatum
call_for_row(CedFormula *formula, CedVector **vectors, int row)
{
	NullableDatum result;

	if (formula->method == FUNCTION)
	{
		FunctionCallInfo call = formula->call;

		for (int i = 0; i < formula->nargs; i++)
			call->args[i].value =
				ced_word_datum(formula->args[i]->carrier, ced_vector_number(vectors[i], row));
		call->isnull = false;
		result.value = FunctionCallInvoke(call);
		result.isnull = call->isnull;
		return result;
	}
	for (int i = 0; i < formula->nargs; i++)
	{
		NullableDatum value = ced_vector_value(formula->args[i]->carrier, vectors[i], row);

		formula->slot->tts_values[i] = value.value;
		formula->slot->tts_isnull[i] = value.isnull;
	}
	formula->program->context->ecxt_scantuple = formula->slot;
	result.value = ExecEvalExpr(formula->expression, formula->program->context, &result.isnull);
	return result;
}

/* A result may lie in memory that the next call uses again, or may be one that it changes. */
static int64
result_word(const CedFormula *formula, NullableDatum result)
{
	if (result.isnull)
		return 0;
	if (formula->method == EXECUTOR && !formula->carrier.by_value)
		return (int64) datumCopy(result.value, false, formula->carrier.length);
	return ced_datum_word(formula->carrier,
						  MakeExpandedObjectReadOnly(result.value, false, formula->carrier.length));
}

/* An earlier row with the same arguments, or -1 */
static inline int
recall(const Arguments *args, int16 *memory, int row)
{
	uint64 hash = 0;
	int earlier;

	for (int i = 0; args->recur && i < args->nvarying; i++)
		hash = (hash + (uint64) args->varying[i][row]) * UINT64CONST(0x9e3779b97f4a7c15);
	earlier = memory[hash >> (64 - MEMORY_BITS)];
	memory[hash >> (64 - MEMORY_BITS)] = (int16) row;
	for (int i = 0; i < args->nvarying && earlier >= 0; i++)
		if (args->varying[i][row] != args->varying[i][earlier])
			return -1;
	return earlier;
}

static void
call_for_rows(CedFormula *formula, const Arguments given, const CedRows *rows)
{
	const Arguments *args = &given;
	CedVector *result = formula->result;
	int64 *words = ced_vector_begin(result, formula->program->batch->nrows);
	int16 memory[1 << MEMORY_BITS];

	memset(memory, -1, sizeof(memory));
	ced_foreach_row(row, rows)
	{
		int earlier = ced_bit_test(args->complete.words, row) ? recall(args, memory, row) : -1;
		NullableDatum value;

		if (earlier >= 0)
		{
			words[row] = words[earlier];
			value.isnull = ced_vector_isnull(result, earlier);
		}
		else
		{
			CHECK_FOR_INTERRUPTS();
			value = call_for_row(formula, args->vectors, row);
			words[row] = result_word(formula, value);
		}
		if (unlikely(value.isnull))
			ced_vector_set_null(result, row);
	}
}

/* The interval between two finite times depends on their distance alone, and that mostly recurs. */
static void
go_by_distance(const CedFormula *formula, Arguments *args, int first, int end)
{
	const int64 *later = args->varying[0];
	const int64 *earlier = args->varying[1];
	Oid function = formula->call->flinfo->fn_oid;
	bool are_finite = true;
	int64 *distances;

	if (function != F_TIMESTAMP_MI && function != F_TIMESTAMPTZ_MI)
		return;
	distances = palloc(end * sizeof(int64));
	for (int row = first; row < end; row++)
	{
		are_finite &= !TIMESTAMP_NOT_FINITE(later[row]) & !TIMESTAMP_NOT_FINITE(earlier[row]);
		are_finite &= !pg_sub_s64_overflow(later[row], earlier[row], &distances[row]);
	}
	args->nvarying -= are_finite;
	args->varying[0] = are_finite ? distances : later;
}

static void
call(CedFormula *formula, const CedRows *wanted)
{
	CedVector *result = formula->result;
	int first = ced_rows_next(wanted, 0);
	int end = ced_rows_end(wanted);
	MemoryContext caller = MemoryContextSwitchTo(formula->program->context->ecxt_per_tuple_memory);
	Arguments args = {.vectors = palloc(formula->nargs * sizeof(CedVector *)),
					  .varying = palloc(formula->nargs * sizeof(int64 *)),
					  .complete = *wanted};
	const CedRows *rows = formula->method == FUNCTION ? &args.complete : wanted;

	for (int i = 0; i < formula->nargs; i++)
	{
		CedVector *vector = args.vectors[i] = ced_formula_values(formula->args[i], wanted);

		ced_rows_intersect(&args.complete, &vector->valid);
		if (formula->args[i]->method == CONSTANT || ced_vector_agrees(vector, first, end))
			continue;
		args.varying[args.nvarying++] = ced_words(vector);
		args.recur |= formula->args[i]->carrier.is_datum || formula->carrier.is_datum;
	}
	if (args.nvarying == 2 && formula->method == FUNCTION)
		go_by_distance(formula, &args, first, end);
	if (args.nvarying == 0 && !ced_rows_empty(rows) &&
		memcmp(rows, &args.complete, sizeof(CedRows)) == 0)
	{
		NullableDatum value = call_for_row(formula, args.vectors, ced_rows_next(rows, 0));

		ced_vector_set_constant(result, formula->program->batch->nrows, value.isnull,
								result_word(formula, value));
	}
	else
		call_for_rows(formula, args, rows);
	MemoryContextSwitchTo(caller);
	ced_rows_intersect(&result->valid, rows);
	result->has_nulls = memcmp(&result->valid, wanted, sizeof(CedRows)) != 0;
}

static bool
is_known(const CedFormula *formula, const CedRows *rows)
{
	CedRows unknown = *rows;

	ced_rows_subtract(&unknown, &formula->known);
	return formula->batch_number == formula->program->batch_number && ced_rows_empty(&unknown);
}

CedVector *
ced_formula_values(CedFormula *formula, const CedRows *rows)
{
	const CedExecBatch *batch = formula->program->batch;

	Assert(!ced_rows_empty(rows) && ced_rows_end(rows) <= batch->nrows);
	if (formula->method == COLUMN)
		return batch->vectors[formula->number];
	if (is_known(formula, rows))
		return formula->last;
	check_stack_depth();
	formula->last = formula->result;
	if (formula->method == CONSTANT)
	{
		if (formula->result->nrows != batch->nrows)
			ced_vector_repeat(formula->result, batch->nrows, formula->result, 0);
	}
	else if (formula->method == ENGINE)
	{
		formula->scan->nrows = batch->nrows;
		formula->last = ced_expr_evaluate(formula->scan, formula->number, rows);
	}
	else if (formula->method == CHOICE)
		choose(formula, rows);
	else
		call(formula, rows);
	formula->batch_number = formula->program->batch_number;
	formula->known = *rows;
	return formula->last;
}
