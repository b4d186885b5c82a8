/*
 * spec.c
 *		Checks a ScanSpec once, so that the rest of the engine can trust it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "engine/spec.h"
#include "engine/window.h"
#include "format/segment.h"

/*
 * The height of each node of a tree.  A node that has been claimed by a parent
 * is marked, because sharing subtrees would make a small spec take forever.
 */
typedef struct Checker
{
	const Ced__ScanSpec *spec;
	uint8 *expr_heights;
	uint8 *predicate_heights;
} Checker;

#define CLAIMED PG_UINT8_MAX

static bool
claim(uint8 *heights, uint32 node, size_t limit, uint8 *parent_height)
{
	if (node >= limit || heights[node] >= CED_MAX_DEPTH)
		return false;
	if (parent_height != NULL)
		*parent_height = Max(*parent_height, heights[node] + 1);
	heights[node] = CLAIMED;
	return true;
}

static bool
claim_all(uint8 *heights, const uint32 *nodes, size_t count, size_t limit, uint8 *parent_height)
{
	for (size_t i = 0; i < count; i++)
		if (!claim(heights, nodes[i], limit, parent_height))
			return false;
	return true;
}

static bool
claim_filter(Checker *checker, const uint32 *filter, size_t count)
{
	return count <= 1 &&
		   claim_all(checker->predicate_heights, filter, count, checker->spec->n_predicates, NULL);
}

static CedKind
expr_kind(const Ced__ScanSpec *spec, uint32 expr)
{
	return ced_type_kind(spec->exprs[expr]->type);
}

static bool
expr_is_valid(Checker *checker, uint32 number)
{
	const Ced__ScanSpec *spec = checker->spec;
	const Ced__Expr *expr = spec->exprs[number];
	CedKind kind = ced_type_kind(expr->type);

	if (!claim_all(checker->expr_heights, expr->args, expr->n_args, number,
				   &checker->expr_heights[number]))
		return false;
	if (expr->op == CED__EXPR__OP__COLUMN)
		return expr->n_args == 0 && expr->column < spec->n_columns &&
			   spec->columns[expr->column]->type == expr->type;
	if (kind == CED_BYTES)
		return false;

	switch (expr->op)
	{
		case CED__EXPR__OP__CONSTANT:
			return expr->n_args == 0 && expr->constant != NULL;
		case CED__EXPR__OP__CAST:
			return expr->n_args == 1 && expr_kind(spec, expr->args[0]) <= kind;
		case CED__EXPR__OP__ABS:
		case CED__EXPR__OP__NEGATE:
			return expr->n_args == 1 && expr_kind(spec, expr->args[0]) == kind;
		case CED__EXPR__OP__ADD:
		case CED__EXPR__OP__SUBTRACT:
		case CED__EXPR__OP__MULTIPLY:
		case CED__EXPR__OP__DIVIDE:
		case CED__EXPR__OP__MODULO:
			return expr->n_args == 2 && expr_kind(spec, expr->args[0]) == kind &&
				   expr_kind(spec, expr->args[1]) == kind &&
				   (expr->op != CED__EXPR__OP__MODULO || kind == CED_INTEGER);
		default:
			return false;
	}
}

static bool
bounds_are_valid(const Ced__Predicate *predicate)
{
	for (size_t i = 1; i < predicate->n_bounds; i++)
		if (predicate->bounds[i] < predicate->bounds[i - 1])
			return false;
	return predicate->n_bounds % 2 == 0;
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
			   claim_all(checker->predicate_heights, args, predicate->n_args, number,
						 &checker->predicate_heights[number]);

	if (predicate->n_args != (predicate->op == CED__PREDICATE__OP__COMPARE ? 2 : 1) ||
		!claim_all(checker->expr_heights, args, predicate->n_args, spec->n_exprs, NULL))
		return false;
	switch (predicate->op)
	{
		case CED__PREDICATE__OP__NOT_NULL:
			return true;
		case CED__PREDICATE__OP__RANGES:
			return expr_kind(spec, args[0]) != CED_BYTES && bounds_are_valid(predicate);
		case CED__PREDICATE__OP__TEXT_IN:
			return expr_kind(spec, args[0]) == CED_BYTES;
		case CED__PREDICATE__OP__LIKE:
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
	const Ced__ScanSpec *spec = checker->spec;

	if (!claim_filter(checker, aggregate->filter, aggregate->n_filter) ||
		!claim_all(checker->expr_heights, aggregate->args, aggregate->n_args, spec->n_exprs, NULL))
		return false;
	switch (aggregate->op)
	{
		case CED__AGGREGATE__OP__COUNT_ROWS:
			return aggregate->n_args == 0;
		case CED__AGGREGATE__OP__COUNT:
			return aggregate->n_args == 1;
		case CED__AGGREGATE__OP__SUM:
		case CED__AGGREGATE__OP__MIN:
		case CED__AGGREGATE__OP__MAX:
			return aggregate->n_args == 1 && expr_kind(spec, aggregate->args[0]) != CED_BYTES;
		case CED__AGGREGATE__OP__VARIANCE:
			return aggregate->n_args == 1 && expr_kind(spec, aggregate->args[0]) == CED_FLOAT;
		case CED__AGGREGATE__OP__FIRST:
		case CED__AGGREGATE__OP__LAST:
			return aggregate->n_args == 2 && expr_kind(spec, aggregate->args[0]) != CED_BYTES &&
				   expr_kind(spec, aggregate->args[1]) == CED_INTEGER;
		default:
			return false;
	}
}

static bool
key_is_valid(Checker *checker, const Ced__GroupKey *key)
{
	return claim(checker->expr_heights, key->expr, checker->spec->n_exprs, NULL) &&
		   (key->window == NULL || expr_kind(checker->spec, key->expr) == CED_INTEGER);
}

static bool
limit_key_is_valid(Checker *checker, const Ced__Limit *limit)
{
	return limit->n_key == 0 ||
		   (limit->n_key == 1 && limit->n_series == 0 &&
			claim(checker->expr_heights, limit->key[0], checker->spec->n_exprs, NULL) &&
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
	Checker checker = {spec, palloc0(spec->n_exprs), palloc0(spec->n_predicates)};
	const Ced__Limit *limit = spec->limit;
	bool valid = spec->n_columns > 0 &&
				 ced_type_kind(spec->columns[CED_TIME_COLUMN]->type) == CED_INTEGER &&
				 all_columns_exist(spec, spec->outputs, spec->n_outputs);

	for (size_t i = 0; valid && i < spec->n_exprs; i++)
		valid = expr_is_valid(&checker, i);
	for (size_t i = 0; valid && i < spec->n_predicates; i++)
		valid = predicate_is_valid(&checker, i);
	for (size_t i = 0; valid && i < spec->n_keys; i++)
		valid = key_is_valid(&checker, spec->keys[i]);
	for (size_t i = 0; valid && i < spec->n_aggregates; i++)
		valid = aggregate_is_valid(&checker, spec->aggregates[i]);
	if (valid && limit != NULL)
		valid = !spec->grouped && limit->count > 0 && limit->count <= CED_MAX_LIMIT &&
				all_columns_exist(spec, limit->series, limit->n_series) &&
				limit_key_is_valid(&checker, limit);
	return valid && claim_filter(&checker, spec->filter, spec->n_filter);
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
			return "the tiers disagree about a window or its time zone";
	return NULL;
}

uint32
ced_spec_level(const Ced__ScanSpec *spec)
{
	if (spec->limit != NULL && spec->limit->n_key > 0)
		return 2;
	return 1;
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
