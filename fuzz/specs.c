/*
 * specs.c
 *		Builds valid scans at random, which mutating bytes would seldom do.
 */
#include "postgres.h"

#include "datatype/timestamp.h"

#include "engine/window.h"
#include "samples.h"
#include "shim/shim.h"

#define SPEC_COLUMNS (SAMPLE_COLUMNS + 2)
#define MAX_NODES 1024
#define MAX_RANGES 24

typedef struct Builder
{
	Random *random;
	Ced__ScanSpec *spec;
} Builder;

static int64
some_number(Random *random, CedKind kind)
{
	int64 number = (int64) random_below(random, 256) - 32;
	uint32 choice = random_below(random, 4);

	if (choice == 0)
		return (int64) random_bits(random);
	if (choice == 1)
		number *= INT64CONST(1) << random_below(random, 55);
	return kind == CED_FLOAT ? ced_float_bits((double) number / 10) : number;
}

static ProtobufCBinaryData
binary(const char *string)
{
	return (ProtobufCBinaryData){strlen(string), (uint8 *) string};
}

static Ced__Value *
some_value(Random *random, CedKind kind)
{
	Ced__Value *value = ced_message_new(&ced__value__descriptor);

	value->is_null = random_below(random, 8) == 7;
	if (kind == CED_BYTES)
		value->data = binary("d1");
	else
		value->number = some_number(random, kind);
	return value;
}

static CedKind
some_kind(Builder *builder, CedKind highest)
{
	return random_below(builder->random, highest + 1);
}

static uint32
add_expr(Builder *builder, CedKind kind, int depth)
{
	Ced__ScanSpec *spec = builder->spec;
	Ced__Expr *expr = ced_message_new(&ced__expr__descriptor);

	expr->column = random_below(builder->random, SPEC_COLUMNS);
	while (ced_type_kind(spec->columns[expr->column]->type) != kind)
		expr->column = (expr->column + 1) % SPEC_COLUMNS;
	expr->type = spec->columns[expr->column]->type;
	if (kind != CED_BYTES && random_below(builder->random, 4) == 3)
		expr->op = 1 + random_below(builder->random, depth > 0 ? CED__EXPR__OP__NEGATE : 1);
	if (expr->op == CED__EXPR__OP__MODULO && kind == CED_FLOAT)
		expr->op = CED__EXPR__OP__CAST;

	expr->args = palloc(2 * sizeof(uint32));
	if (expr->op == CED__EXPR__OP__CONSTANT)
		expr->constant = some_value(builder->random, kind);
	else if (expr->op == CED__EXPR__OP__CAST)
		expr->args[expr->n_args++] = add_expr(builder, some_kind(builder, kind), depth - 1);
	else if (expr->op != CED__EXPR__OP__COLUMN)
		while (expr->n_args < (expr->op >= CED__EXPR__OP__ABS ? 1 : 2))
			expr->args[expr->n_args++] = add_expr(builder, kind, depth - 1);

	/* As in SQL, arithmetic in single precision has no operand in double. */
	if (kind == CED_FLOAT && expr->op == CED__EXPR__OP__CONSTANT)
		expr->type = FLOAT8OID;
	for (size_t i = 0; i < expr->n_args; i++)
		if (spec->exprs[expr->args[i]]->type == FLOAT8OID)
			expr->type = FLOAT8OID;
	spec->exprs[spec->n_exprs] = expr;
	return spec->n_exprs++;
}

static void
add_bounds(Random *random, Ced__Predicate *predicate, CedKind kind)
{
	uint32 nranges = random_below(random, 4) == 3 ? random_below(random, MAX_RANGES) : 1;
	int64 *bounds = predicate->bounds = palloc(2 * nranges * sizeof(int64));

	for (; predicate->n_bounds < 2 * nranges; predicate->n_bounds++)
	{
		int64 key = some_number(random, kind);
		size_t at = predicate->n_bounds;

		if (kind == CED_FLOAT)
			key = ced_float_key(ced_bits_float(key));
		for (; at > 0 && bounds[at - 1] > key; at--)
			bounds[at] = bounds[at - 1];
		bounds[at] = key;
	}
}

static void
add_strings(Random *random, Ced__Predicate *predicate)
{
	static const char *const patterns[] = {"%", "d1%", "d_", "d_1%", ""};
	static const char *const strings[] = {"", "d1", "d2", "d4", "d17", "d30"};

	predicate->negated = random_below(random, 2) == 1;
	predicate->strings = palloc(lengthof(strings) * sizeof(ProtobufCBinaryData));
	if (predicate->op == CED__PREDICATE__OP__LIKE)
		predicate->strings[predicate->n_strings++] = binary(RANDOM_PICK(random, patterns));
	else
		for (size_t i = 0; i < lengthof(strings); i++)
			if (random_below(random, 2) == 1)
				predicate->strings[predicate->n_strings++] = binary(strings[i]);
}

static uint32
add_predicate(Builder *builder, int depth)
{
	Ced__Predicate *node = ced_message_new(&ced__predicate__descriptor);
	uint32 lowest = depth > 0 ? CED__PREDICATE__OP__AND : CED__PREDICATE__OP__NOT_NULL;
	CedKind kind = some_kind(builder, CED_FLOAT);

	node->op = lowest + random_below(builder->random, CED__PREDICATE__OP__COMPARE + 1 - lowest);
	node->args = palloc(3 * sizeof(uint32));
	if (node->op <= CED__PREDICATE__OP__UNLESS)
	{
		size_t count =
			node->op == CED__PREDICATE__OP__UNLESS ? 1 : random_below(builder->random, 4);

		while (node->n_args < count)
			node->args[node->n_args++] = add_predicate(builder, depth - 1);
	}
	else
	{
		if (node->op == CED__PREDICATE__OP__NOT_NULL)
			kind = some_kind(builder, CED_BYTES);
		else if (node->op == CED__PREDICATE__OP__RANGES)
			add_bounds(builder->random, node, kind);
		else if (node->op == CED__PREDICATE__OP__COMPARE)
		{
			node->outcomes = random_below(builder->random, 8);
			node->args[node->n_args++] = add_expr(builder, kind, 2);
		}
		else
		{
			kind = CED_BYTES;
			add_strings(builder->random, node);
		}
		node->args[node->n_args++] = add_expr(builder, kind, 2);
	}
	builder->spec->predicates[builder->spec->n_predicates] = node;
	return builder->spec->n_predicates++;
}

static size_t
maybe_filter(Builder *builder, uint32 **filter, int depth)
{
	if (random_below(builder->random, depth + 1) == 0)
		return 0;
	*filter = palloc(sizeof(uint32));
	**filter = add_predicate(builder, depth);
	return 1;
}

static Ced__Window *
some_window(Random *random)
{
	static const int64 widths[] = {
		1, 100, USECS_PER_MINUTE, USECS_PER_HOUR, USECS_PER_DAY, 7 * USECS_PER_DAY, PG_INT64_MAX};
	static const uint32 months[] = {0, 0, 0, 0, 1, 3, 12};
	Ced__Window *window = ced_message_new(&ced__window__descriptor);

	window->width = RANDOM_PICK(random, widths);
	window->origin = some_number(random, CED_INTEGER);
	window->months = RANDOM_PICK(random, months);
	if (window->months == MONTHS_PER_YEAR && window->origin % 2 != 0)
		window->months *= 1000;
	if (window->months == 3)
		window->into_month = (int64) ((uint64) window->origin % (31 * USECS_PER_DAY));
	if (random_below(random, 3) == 2)
	{
		window->zone = SHIM_ZONE;
		window->zone_fingerprint = ced_zone_fingerprint(pg_tzset(SHIM_ZONE));
	}
	return window;
}

static Ced__GroupKey *
some_key(Builder *builder)
{
	Ced__GroupKey *key = ced_message_new(&ced__group_key__descriptor);
	Ced__Expr *expr;

	key->expr = add_expr(builder, some_kind(builder, CED_BYTES), 1);
	expr = builder->spec->exprs[key->expr];
	if (expr->op == CED__EXPR__OP__COLUMN && random_below(builder->random, 2) == 1)
	{
		expr->column = 0;
		expr->type = sample_types[0];
		key->window = some_window(builder->random);
	}
	return key;
}

static Ced__Aggregate *
some_aggregate(Builder *builder)
{
	Ced__Aggregate *node = ced_message_new(&ced__aggregate__descriptor);
	CedKind kind;

	node->op = random_below(builder->random, CED__AGGREGATE__OP__LAST + 1);
	kind = node->op == CED__AGGREGATE__OP__VARIANCE
			   ? CED_FLOAT
			   : some_kind(builder, node->op == CED__AGGREGATE__OP__COUNT ? CED_BYTES : CED_FLOAT);
	node->args = palloc(2 * sizeof(uint32));
	if (node->op != CED__AGGREGATE__OP__COUNT_ROWS)
		node->args[node->n_args++] = add_expr(builder, kind, 1);
	if (node->op >= CED__AGGREGATE__OP__FIRST)
		node->args[node->n_args++] = add_expr(builder, CED_INTEGER, 0);
	node->n_filter = maybe_filter(builder, &node->filter, 1);
	return node;
}

static void
add_grouping(Builder *builder)
{
	Ced__ScanSpec *spec = builder->spec;

	spec->grouped = true;
	spec->n_keys = random_below(builder->random, 4);
	spec->keys = palloc(spec->n_keys * sizeof(Ced__GroupKey *));
	for (size_t i = 0; i < spec->n_keys; i++)
		spec->keys[i] = some_key(builder);
	spec->n_aggregates = random_below(builder->random, 4) + (spec->n_keys == 0);
	spec->aggregates = palloc(spec->n_aggregates * sizeof(Ced__Aggregate *));
	for (size_t i = 0; i < spec->n_aggregates; i++)
		spec->aggregates[i] = some_aggregate(builder);
}

static void
add_outputs(Random *random, Ced__ScanSpec *spec)
{
	static uint32 series[] = {1, 2, 3};

	spec->n_outputs = random_below(random, 3);
	spec->outputs = palloc(spec->n_outputs * sizeof(uint32));
	for (size_t i = 0; i < spec->n_outputs; i++)
		spec->outputs[i] = random_below(random, SPEC_COLUMNS);
	if (random_below(random, 3) != 2)
		return;
	spec->limit = ced_message_new(&ced__limit__descriptor);
	spec->limit->series = series;
	spec->limit->n_series = random_below(random, lengthof(series) + 1);
	spec->limit->count = 1 + (spec->limit->n_series > 0 ? 0 : random_below(random, 200));
	spec->limit->newest_first = random_below(random, 2) == 1;
	spec->limit->keep_ties = random_below(random, 2) == 1;
}

Ced__ScanSpec *
sample_spec(Random *random, bool grouped)
{
	Ced__ScanSpec *spec = ced_message_new(&ced__scan_spec__descriptor);
	Builder builder = {random, spec};

	spec->columns = palloc(SPEC_COLUMNS * sizeof(Ced__ScanColumn *));
	for (int i = 0; i < SPEC_COLUMNS; i++)
	{
		Ced__ScanColumn *column = ced_message_new(&ced__scan_column__descriptor);

		column->type = i < SAMPLE_COLUMNS ? sample_types[i] : RANDOM_PICK(random, sample_types);
		if (i >= SAMPLE_COLUMNS && random_below(random, 4) != 0)
			column->fill = some_value(random, ced_type_kind(column->type));
		if (column->fill != NULL && column->type == FLOAT4OID)
			column->fill->number = ced_float_bits((float) ced_bits_float(column->fill->number));
		spec->columns[spec->n_columns++] = column;
	}
	spec->exprs = palloc(MAX_NODES * sizeof(Ced__Expr *));
	spec->predicates = palloc(MAX_NODES * sizeof(Ced__Predicate *));
	spec->utf8 = random_below(random, 2) == 1;
	spec->n_filter = maybe_filter(&builder, &spec->filter, 2);
	if (grouped)
		add_grouping(&builder);
	else
		add_outputs(random, spec);
	return spec;
}
