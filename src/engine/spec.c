/*
 * spec.c
 *		Checks a ScanSpec once, so that the rest of the engine can trust it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "engine/aggregate.h"
#include "engine/expr.h"
#include "engine/spec.h"

#define WINDOW_PROBLEM "the tiers disagree about a window or its time zone"

#define EXPRS 0
#define PREDICATES 1

/*
 * Each node may have one parent, because sharing subtrees would make a small spec
 * take forever.  That also rules out cycles.
 */
typedef struct Checker
{
	const Ced__ScanSpec *spec;
	bool *seen[2]; /* by EXPRS and PREDICATES */
	int depth;
} Checker;

static bool expr_is_valid(Checker *checker, uint32 number);
static bool predicate_is_valid(Checker *checker, uint32 number);

static bool
visit(Checker *checker, int kind, const uint32 *nodes, size_t count)
{
	size_t limit = kind == EXPRS ? checker->spec->n_exprs : checker->spec->n_predicates;
	bool *seen = checker->seen[kind];
	bool valid = ++checker->depth <= CED_MAX_DEPTH || count == 0;

	for (size_t i = 0; valid && i < count; i++)
	{
		if (nodes[i] >= limit || seen[nodes[i]])
			return false;
		seen[nodes[i]] = true;
		valid = (kind == EXPRS ? expr_is_valid : predicate_is_valid)(checker, nodes[i]);
	}
	checker->depth--;
	return valid;
}

static bool
visit_filter(Checker *checker, const uint32 *filter, size_t count)
{
	return count <= 1 && visit(checker, PREDICATES, filter, count);
}

static CedKind
expr_kind(const Ced__ScanSpec *spec, uint32 expr)
{
	return ced_type_kind(spec->exprs[expr]->type);
}

static bool
choice_is_valid(Checker *checker, const Ced__Expr *expr)
{
	for (size_t i = 0; i < expr->n_args; i++)
		if (checker->spec->exprs[expr->args[i]]->type != expr->type)
			return false;
	return expr->n_args > 0 && ced_type_kind(expr->type) != CED_BYTES &&
		   expr->n_tests == (expr->op == CED__EXPR__OP__CHOOSE ? expr->n_args - 1 : 0) &&
		   visit(checker, PREDICATES, expr->tests, expr->n_tests);
}

static bool
expr_is_valid(Checker *checker, uint32 number)
{
	const Ced__ScanSpec *spec = checker->spec;
	const Ced__Expr *expr = spec->exprs[number];
	const CedOperation *operation = ced_operation(expr->op);

	if (!visit(checker, EXPRS, expr->args, expr->n_args))
		return false;
	switch (expr->op)
	{
		case CED__EXPR__OP__COLUMN:
			return expr->n_args == 0 && expr->column < spec->n_columns &&
				   spec->columns[expr->column]->type == expr->type;
		case CED__EXPR__OP__CONSTANT:
			return expr->n_args == 0 && expr->constant != NULL &&
				   ced_type_kind(expr->type) != CED_BYTES;
		case CED__EXPR__OP__CHOOSE:
		case CED__EXPR__OP__COALESCE:
		case CED__EXPR__OP__GREATEST:
		case CED__EXPR__OP__LEAST:
			return choice_is_valid(checker, expr);
		default:
			return operation != NULL && expr->n_args > 0 &&
				   operation->accepts(expr, spec->exprs[expr->args[0]]->type,
									  spec->exprs[expr->args[expr->n_args - 1]]->type);
	}
}

static bool
predicate_is_valid(Checker *checker, uint32 number)
{
	const Ced__ScanSpec *spec = checker->spec;
	const Ced__Predicate *predicate = spec->predicates[number];
	const uint32 *args = predicate->args;

	if (predicate->op == CED__PREDICATE__OP__AND || predicate->op == CED__PREDICATE__OP__OR ||
		predicate->op == CED__PREDICATE__OP__UNLESS)
		return (predicate->op != CED__PREDICATE__OP__UNLESS || predicate->n_args == 1) &&
			   visit(checker, PREDICATES, args, predicate->n_args);

	if (predicate->n_args != (predicate->op == CED__PREDICATE__OP__COMPARE ? 2 : 1) ||
		!visit(checker, EXPRS, args, predicate->n_args))
		return false;
	switch (predicate->op)
	{
		case CED__PREDICATE__OP__NOT_NULL:
			return true;
		case CED__PREDICATE__OP__RANGES:
			return expr_kind(spec, args[0]) != CED_BYTES && predicate->n_bounds % 2 == 0 &&
				   ced_bounds_ascend(predicate->bounds, predicate->n_bounds);
		case CED__PREDICATE__OP__TEXT_IN:
			return expr_kind(spec, args[0]) == CED_BYTES;
		case CED__PREDICATE__OP__LIKE:
		case CED__PREDICATE__OP__JSON_CONTAINS:
			return expr_kind(spec, args[0]) == CED_BYTES && predicate->n_strings == 1;
		case CED__PREDICATE__OP__COMPARE:
			return expr_kind(spec, args[0]) != CED_BYTES &&
				   expr_kind(spec, args[0]) == expr_kind(spec, args[1]);
		default:
			return false;
	}
}

static bool
aggregate_is_valid(Checker *checker, const Ced__Aggregate *aggregate)
{
	return visit_filter(checker, aggregate->filter, aggregate->n_filter) &&
		   visit(checker, EXPRS, aggregate->args, aggregate->n_args) &&
		   ced_aggregate_functions(aggregate, checker->spec->exprs) != NULL;
}

static bool
key_is_valid(Checker *checker, const Ced__GroupKey *key)
{
	return visit(checker, EXPRS, &key->expr, 1) &&
		   ((key->window == NULL && !key->by_chunk) ||
			expr_kind(checker->spec, key->expr) == CED_INTEGER);
}

static bool
limit_key_is_valid(Checker *checker, const Ced__Limit *limit)
{
	return limit->n_key == 0 ||
		   (limit->n_key == 1 && limit->n_series == 0 && visit(checker, EXPRS, limit->key, 1) &&
			expr_kind(checker->spec, limit->key[0]) != CED_BYTES);
}

static bool
all_columns_exist(const Ced__ScanSpec *spec, const uint32 *columns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (columns[i] >= spec->n_columns)
			return false;
	return count <= spec->n_columns;
}

static bool
is_well_formed(const Ced__ScanSpec *spec)
{
	Checker checker = {spec, {palloc0(spec->n_exprs), palloc0(spec->n_predicates)}, 0};
	const Ced__Limit *limit = spec->limit;
	bool valid = spec->n_columns > 0 &&
				 ced_type_kind(spec->columns[CED_TIME_COLUMN]->type) == CED_INTEGER &&
				 all_columns_exist(spec, spec->outputs, spec->n_outputs);

	/* A scan looks through all expressions for columns, also those that no tree reaches. */
	for (size_t i = 0; valid && i < spec->n_exprs; i++)
		valid = spec->exprs[i]->column < spec->n_columns;
	for (size_t i = 0; valid && i < spec->n_keys; i++)
		valid = key_is_valid(&checker, spec->keys[i]);
	for (size_t i = 0; valid && i < spec->n_aggregates; i++)
		valid = aggregate_is_valid(&checker, spec->aggregates[i]);
	if (valid && limit != NULL)
		valid = !spec->grouped && limit->count > 0 && limit->count <= CED_MAX_LIMIT &&
				all_columns_exist(spec, limit->series, limit->n_series) &&
				limit_key_is_valid(&checker, limit);
	return valid && visit_filter(&checker, spec->filter, spec->n_filter);
}

static bool
is_within_limits(const Ced__ScanSpec *spec)
{
	size_t computed = 0;

	for (size_t i = 0; i < spec->n_exprs; i++)
		computed += spec->exprs[i]->op != CED__EXPR__OP__COLUMN;
	for (size_t i = 0; i < spec->n_predicates; i++)
		if (spec->predicates[i]->n_bounds / 2 + spec->predicates[i]->n_strings > CED_MAX_LIST)
			return false;
	return spec->n_columns <= CED_MAX_COLUMNS && spec->n_exprs <= CED_MAX_EXPRS &&
		   computed <= CED_MAX_COMPUTED_EXPRS && spec->n_predicates <= CED_MAX_PREDICATES &&
		   spec->n_keys <= CED_MAX_KEYS && spec->n_aggregates <= CED_MAX_AGGREGATES;
}

const char *
ced_spec_problem(const Ced__ScanSpec *spec)
{
	if (!is_within_limits(spec))
		return "the scan has too many columns, expressions or list items";
	if (!is_well_formed(spec))
		return "the scan is malformed or nested too deeply";
	if (spec->utf8 && GetDatabaseEncoding() != PG_UTF8)
		return "the scan needs a database with encoding UTF8";
	for (size_t i = 0; i < spec->n_keys; i++)
		if (spec->keys[i]->window != NULL && !ced_window_is_valid(spec->keys[i]->window))
			return WINDOW_PROBLEM;
	for (size_t i = 0; i < spec->n_exprs; i++)
		if (spec->exprs[i]->window != NULL && !ced_window_is_valid(spec->exprs[i]->window))
			return WINDOW_PROBLEM;
	return NULL;
}

static void
predicate_bounds(const Ced__ScanSpec *spec, uint32 number, int64 *low, int64 *high)
{
	const Ced__Predicate *predicate = spec->predicates[number];
	bool is_or = predicate->op == CED__PREDICATE__OP__OR;

	*low = is_or ? PG_INT64_MAX : PG_INT64_MIN;
	*high = is_or ? PG_INT64_MIN : PG_INT64_MAX;
	if (is_or || predicate->op == CED__PREDICATE__OP__AND)
		for (size_t i = 0; i < predicate->n_args; i++)
		{
			int64 child_low;
			int64 child_high;

			predicate_bounds(spec, predicate->args[i], &child_low, &child_high);
			*low = is_or ? Min(*low, child_low) : Max(*low, child_low);
			*high = is_or ? Max(*high, child_high) : Min(*high, child_high);
		}
	else if (predicate->op == CED__PREDICATE__OP__RANGES && predicate->n_bounds > 0 &&
			 spec->exprs[predicate->args[0]]->op == CED__EXPR__OP__COLUMN &&
			 spec->exprs[predicate->args[0]]->column == CED_TIME_COLUMN)
	{
		*low = predicate->bounds[0];
		*high = predicate->bounds[predicate->n_bounds - 1];
	}
}

void
ced_spec_time_bounds(const Ced__ScanSpec *spec, int64 *low, int64 *high)
{
	*low = PG_INT64_MIN;
	*high = PG_INT64_MAX;
	if (spec->n_filter > 0)
		predicate_bounds(spec, spec->filter[0], low, high);
}

static bool tests_time(const Ced__ScanSpec *spec, uint32 number, bool skip_bounds);

static bool
reads_time(const Ced__ScanSpec *spec, uint32 number)
{
	const Ced__Expr *expr = spec->exprs[number];
	bool reads = expr->op == CED__EXPR__OP__COLUMN && expr->column == CED_TIME_COLUMN;

	for (size_t i = 0; i < expr->n_args; i++)
		reads |= reads_time(spec, expr->args[i]);
	for (size_t i = 0; i < expr->n_tests; i++)
		reads |= tests_time(spec, expr->tests[i], false);
	return reads;
}

static bool
tests_time(const Ced__ScanSpec *spec, uint32 number, bool skip_bounds)
{
	const Ced__Predicate *predicate = spec->predicates[number];
	Ced__Predicate__Op op = predicate->op;
	bool tests = false;

	if (skip_bounds && predicate->n_bounds <= 2 &&
		(op == CED__PREDICATE__OP__RANGES || op == CED__PREDICATE__OP__NOT_NULL) &&
		spec->exprs[predicate->args[0]]->op == CED__EXPR__OP__COLUMN)
		return false;
	for (size_t i = 0; i < predicate->n_args; i++)
		tests |=
			op == CED__PREDICATE__OP__AND || op == CED__PREDICATE__OP__OR ||
					op == CED__PREDICATE__OP__UNLESS
				? tests_time(spec, predicate->args[i], skip_bounds && op == CED__PREDICATE__OP__AND)
				: reads_time(spec, predicate->args[i]);
	return tests;
}

bool
ced_spec_only_bounds_time(const Ced__ScanSpec *spec)
{
	return spec->n_filter == 0 || !tests_time(spec, spec->filter[0], true);
}
