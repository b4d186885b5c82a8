/*
 * group.c
 *		Stands in for Aggregate, Group and Unique.
 *
 * All groups go through one table.  If the rows come in the order of some keys, the table is
 * emptied whenever it has filled a batch and those keys change, and so it stays small.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "upper/blocks.h"
#include "upper/collection.h"
#include "upper/kinds.h"
#include "upper/states.h"

/* The table is emptied, where it can be, once it has so many groups or takes so much. */
#define FULL_GROUPS 768
#define FULL_BYTES ((size_t) 512 * 1024)

/* With fewer groups expected, an ordered input is not worth asking for. */
#define MANY_GROUPS 4096

typedef struct Keys
{
	int count;
	const AttrNumber *columns;
	const Oid *operators;
	const Oid *collations;
} Keys;

/* Where an aggregate that the engine lacks keeps its rows or its states */
typedef struct Accumulator
{
	CedTransition *transition;
	CedCollection *collection; /* or else: */
	CedVector **args;
	AggStatePerGroup states;
	uint32 capacity;
} Accumulator;

typedef struct Call
{
	const Aggref *aggregate;
	CedCarrier carrier;
	int number;				  /* among the engine's, if there is no accumulator */
	Accumulator *accumulator; /* which several may share */
	List *direct;			  /* formulas for the arguments before WITHIN GROUP */
} Call;

typedef struct Grouping
{
	CedNode node;
	CedKeyTable *table;
	int first_ordered; /* the input comes in the order of these keys */
	int nordered;
	CedRowStore *firsts; /* the first row of each group */
	uint32 count;

	CedProgram *inputs;
	int ncalls;
	Call *calls;
	List *accumulators;
	ExprContext *memory; /* of their states */
	CedStates *states;
	char *groups;
	uint32 capacity;

	/* The input in hand */
	CedBlocks *blocks; /* if there are collections */
	uint32 block_read;
	CedExecBatch from_block;
	const CedExecBatch *input;
	CedRows pending;
	CedExecBatch strangers;
	CedNumbering numbering;
	bool has_ended;

	bool is_returning;
	uint32 returned;
	CedProgram *direct;
	MemoryContext results;
	CedExecBatch batch;
} Grouping;

static Keys
keys_of(const Plan *plan)
{
	const Agg *agg = (const Agg *) plan;
	const Group *group = (const Group *) plan;
	const Unique *unique = (const Unique *) plan;

	if (IsA(plan, Agg))
		return (Keys){agg->numCols, agg->grpColIdx, agg->grpOperators, agg->grpCollations};
	if (IsA(plan, Group))
		return (Keys){group->numCols, group->grpColIdx, group->grpOperators, group->grpCollations};
	return (Keys){unique->numCols, unique->uniqColIdx, unique->uniqOperators,
				  unique->uniqCollations};
}

static bool
has_strategy(const Plan *plan, AggStrategy strategy)
{
	return IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == strategy;
}

static bool
group_is_possible(const Plan *plan)
{
	Keys keys = keys_of(plan);

	if (IsA(plan, Agg) && (((const Agg *) plan)->groupingSets != NIL ||
						   DO_AGGSPLIT_COMBINE(((const Agg *) plan)->aggsplit)))
		return false;
	for (int i = 0; i < keys.count; i++)
	{
		Oid type = ced_input_type(plan, keys.columns[i]);

		if (!ced_can_equate(keys.operators[i], type, type))
			return false;
	}
	foreach_ptr(Aggref, aggregate,
				ced_find_calls((Node *) list_make2(plan->targetlist, plan->qual)))
		if (!ced_can_collect(aggregate))
			return false;
	return true;
}

static List *
group_expressions(const Plan *plan)
{
	return ced_append_keys(NIL, plan, keys_of(plan).columns, keys_of(plan).count);
}

/* NULL if the engine lacks it.  Below a Gather the result must be PostgreSQL's own state. */
static Aggref *
for_engine(Aggref *aggregate)
{
	bool has_moments = aggregate->aggtype == FLOAT8ARRAYOID;

	if (DO_AGGSPLIT_SKIPFINAL(aggregate->aggsplit) && !has_moments &&
		aggregate->aggtype != get_func_rettype(aggregate->aggfnoid))
		return NULL;
	if (has_moments && (aggregate->aggfnoid == F_AVG_FLOAT8 || aggregate->aggfnoid == F_AVG_FLOAT4))
	{
		aggregate = copyObject(aggregate);
		aggregate->aggfnoid =
			aggregate->aggfnoid == F_AVG_FLOAT8 ? F_VAR_POP_FLOAT8 : F_VAR_POP_FLOAT4;
	}
	return ced_states_can_hold(aggregate) ? aggregate : NULL;
}

static Accumulator *
accumulator_for(Grouping *g, const Aggref *aggregate)
{
	AggState *state = (AggState *) g->node.state;
	bool collects = ced_needs_collection(aggregate);
	Accumulator *accumulator;

	foreach_ptr(Accumulator, a, g->accumulators)
		if (a->transition->core == &state->pertrans[aggregate->aggtransno])
			return a;
	accumulator = palloc0(sizeof(Accumulator));
	accumulator->transition = ced_transition_create(
		state, aggregate, g->inputs, collects ? ced_pass_context(state->ss.ps.state) : g->memory);
	if (collects)
		accumulator->collection = ced_collection_create(accumulator->transition, aggregate);
	accumulator->args = palloc(accumulator->transition->nargs * sizeof(CedVector *));
	accumulator->states = palloc(0);
	g->accumulators = lappend(g->accumulators, accumulator);
	return accumulator;
}

/* Returns the most that a collection needs for each row of a block. */
static size_t
prepare_calls(Grouping *g)
{
	List *aggregates = g->node.program->calls;
	List *in_engine = NIL;
	size_t overhead = 0;

	g->ncalls = list_length(aggregates);
	g->calls = palloc0(g->ncalls * sizeof(Call));
	for (Call *call = g->calls; call < g->calls + g->ncalls; call++)
	{
		Aggref *aggregate = list_nth(aggregates, (int) (call - g->calls));
		Aggref *translated = for_engine(aggregate);

		*call =
			(Call){aggregate, ced_carrier(aggregate->aggtype), .number = list_length(in_engine)};
		if (translated != NULL)
			in_engine = lappend(in_engine, translated);
		else
			call->accumulator = accumulator_for(g, aggregate);
		foreach_ptr(Node, arg, aggregate->aggdirectargs)
			call->direct = lappend(call->direct, ced_formula_create(g->direct, arg));
		if (ced_needs_collection(aggregate))
			overhead = Max(overhead, ced_collection_row_size(aggregate));
	}
	g->states = ced_states_create(g->inputs, in_engine);
	return overhead;
}

static void
group_init(CedNode *node)
{
	Grouping *g = (Grouping *) node;
	const Plan *plan = node->state->plan;
	Keys keys = keys_of(plan);
	CedComparison *comparisons = palloc(keys.count * sizeof(CedComparison));
	Bitmapset *kept;
	CedShape shape;
	size_t overhead;

	g->inputs = ced_program_create(node->state->state);
	g->direct = ced_program_create(node->state->state);
	g->memory = ced_pass_context(node->state->state);
	g->results = AllocSetContextCreate(CurrentMemoryContext, "ced results", ALLOCSET_DEFAULT_SIZES);
	g->groups = palloc(0);
	overhead = prepare_calls(g);
	kept = bms_union(node->program->used, g->direct->used);
	shape = ced_shape_narrow(node->outer->shape, kept, 0, g->ncalls);
	for (int i = 0; i < g->ncalls; i++)
		shape.columns[node->outer->shape.count + i] = g->calls[i].carrier;
	g->batch.vectors = ced_shape_vectors(&shape);
	for (int i = 0; i < keys.count; i++)
		ced_comparison_init(&comparisons[i], keys.columns[i] - 1,
							ced_input_type(plan, keys.columns[i]), keys.operators[i],
							keys.collations[i]);
	g->table = ced_key_table_create(comparisons, keys.count);
	if (overhead > 0)
	{
		Assert(!has_strategy(plan, AGG_HASHED));
		g->blocks = ced_blocks_create(node, comparisons, keys.count, 0);

		/* Like each of PostgreSQL's sorts, each collection may take work_mem. */
		g->blocks->overhead = overhead - Min(overhead, g->blocks->store->row_size);
		g->from_block.vectors = ced_shape_vectors(&node->outer->shape);
	}
}

static void
group_open(CedNode *node)
{
	Grouping *g = (Grouping *) node;
	bool hashes = has_strategy(node->state->plan, AGG_HASHED);
	bool has_many =
		hashes && g->table->nkeys > 1 && ((Agg *) node->state->plan)->numGroups > MANY_GROUPS;
	Bitmapset *kept = bms_union(node->program->used, g->direct->used);

	g->nordered = hashes ? 0 : g->table->nkeys;
	for (int i = 0; has_many && g->nordered == 0 && i < g->table->nkeys; i++)
	{
		CedWish wish = {.column = g->table->keys[i].column,
						.collation = g->table->keys[i].collation};

		g->first_ordered = i;
		g->nordered = ced_node_arrange(node->outer, &wish, 1);
	}
	for (int i = 0; i < g->nordered; i++)
		kept = bms_add_member(kept, g->table->keys[g->first_ordered + i].column);
	g->firsts = ced_row_store_create(ced_shape_narrow(node->outer->shape, kept, 0, 0));
}

static void
begin_groups(Grouping *g, uint32 count)
{
	g->groups = ced_reserve(g->groups, g->states->size, &g->capacity, count);
	memset(g->groups + g->count * g->states->size, 0, (count - g->count) * g->states->size);
	foreach_ptr(Accumulator, a, g->accumulators)
	{
		if (a->collection != NULL)
			continue;
		a->states = ced_reserve(a->states, sizeof(AggStatePerGroupData), &a->capacity, count);
		for (uint32 group = g->count; group < count; group++)
			ced_transition_begin(a->transition, &a->states[group]);
	}
	g->count = count;
}

static void
clear_groups(Grouping *g)
{
	foreach_ptr(Accumulator, a, g->accumulators)
		if (a->collection != NULL)
			ced_collection_clear(a->collection);
	ReScanExprContext(g->memory);
	ced_key_table_clear(g->table);
	ced_row_store_keep(g->firsts, NULL, 0);
	g->count = g->returned = 0;
	g->is_returning = false;
}

static bool
takes_more_than(const Grouping *g, size_t limit)
{
	size_t memory = ced_key_table_memory(g->table) +
					MemoryContextMemAllocated(g->memory->ecxt_per_tuple_memory, true);

	return memory > limit ||
		   ced_row_store_exceeds(g->firsts,
								 g->states->size +
									 list_length(g->accumulators) * sizeof(AggStatePerGroupData),
								 limit - memory);
}

/* Adds rows of the input in hand, which have been numbered. */
static void
add_rows(Grouping *g, const CedRows *rows)
{
	ced_program_bind(g->inputs, g->input);
	ced_states_add(g->states, g->input, rows, &g->numbering, g->groups);
	foreach_ptr(Accumulator, a, g->accumulators)
	{
		CedRows taken = *rows;

		if (a->collection != NULL)
			ced_collection_add(a->collection, rows, &g->numbering);
		else if (ced_transition_load(a->transition, &taken, a->args))
		{
			MemoryContextSwitchTo(g->inputs->context->ecxt_per_tuple_memory);
			ced_transition_add(a->transition, a->args, &taken, g->numbering.numbers, a->states);
			MemoryContextSwitchTo(g->node.op.context);
		}
	}
}

/* Once the table is full: adds the rows of the groups that it has, and returns the others. */
static const CedExecBatch *
next_strangers(CedNode *node)
{
	Grouping *g = (Grouping *) node;
	CedRows known;
	CedRows others;

	if ((g->input = ced_node_next(node->outer)) == NULL)
		return NULL;
	known = others = g->input->rows;
	ced_key_table_find(g->table, g->input->vectors, &known, false, &g->numbering);
	ced_foreach_row(row, &g->input->rows)
		ced_bit_clear(g->numbering.numbers[row] == CED_NO_ROW ? known.words : others.words, row);
	if (!ced_rows_empty(&known))
		add_rows(g, &known);
	g->strangers = *g->input;
	return ced_batch_choose(&g->strangers, &others);
}

static bool
continues_last_group(Grouping *g, int row)
{
	for (int i = 0; i < g->nordered; i++)
	{
		CedComparison *key = &g->table->keys[g->first_ordered + i];
		const CedStoredColumn *column = &g->firsts->columns[key->column];
		const CedVector *vector = g->input->vectors[key->column];
		bool isnull = ced_vector_isnull(vector, row);

		if (isnull != ced_stored_isnull(column, g->count - 1) ||
			(!isnull &&
			 !ced_words_equal(key, column->words[g->count - 1], ced_vector_number(vector, row))))
			return false;
	}
	return true;
}

/* If the ordered keys change within the rows, keeps those before, and returns true. */
static bool
cut_at_change(Grouping *g, CedRows *rows)
{
	int row = ced_rows_next(rows, 0);
	CedRows before;

	if (continues_last_group(g, ced_rows_end(rows) - 1))
		return false;
	while (continues_last_group(g, row))
		row = ced_rows_next(rows, row + 1);
	ced_rows_fill(&before, row);
	ced_rows_intersect(rows, &before);
	return true;
}

/* NULL at the end of the input, or of a block. */
static const CedExecBatch *
next_input(Grouping *g)
{
	CedBlocks *blocks = g->blocks;
	int count;

	if (blocks == NULL)
		return ced_node_next(g->node.outer);
	if (g->block_read == blocks->count)
	{
		if (g->count > 0 || !ced_blocks_next(blocks))
			return NULL;
		g->block_read = 0;
	}
	count = (int) Min(blocks->count - g->block_read, CED_PAGE_ROWS);
	ced_row_store_read(blocks->store, NULL, g->block_read, count, g->from_block.vectors);
	g->block_read += count;
	return ced_batch_choose_all(&g->from_block, count);
}

/* Adds some rows.  Returns whether all the groups in the table are whole. */
static bool
read_some(Grouping *g)
{
	bool is_full = g->count > 0 && (g->count >= FULL_GROUPS || takes_more_than(g, FULL_BYTES));
	bool is_cut;
	CedRows rows;

	if (ced_rows_empty(&g->pending))
	{
		if (is_full && has_strategy(g->node.state->plan, AGG_HASHED) &&
			takes_more_than(g, get_hash_memory_limit()))
		{
			ced_node_hand_over(&g->node, &outerPlanState(g->node.state), NULL, g->node.outer,
							   next_strangers);
			return g->has_ended = true;
		}
		if ((g->input = next_input(g)) == NULL)
		{
			g->has_ended = g->blocks == NULL || g->count == 0 || g->table->nkeys == 0;
			return true;
		}
		g->pending = g->input->rows;
	}
	rows = g->pending;
	is_cut = is_full && g->blocks == NULL && g->nordered > 0 && cut_at_change(g, &rows);
	ced_rows_subtract(&g->pending, &rows);
	if (!ced_rows_empty(&rows))
	{
		ced_key_table_find(g->table, g->input->vectors, &rows, true, &g->numbering);
		ced_row_store_add(g->firsts, g->input->vectors, &g->numbering.added);
		begin_groups(g, g->table->count);
		add_rows(g, &rows);
	}
	return is_cut;
}

static void
finish_call(Grouping *g, const Call *call, CedVector *result)
{
	Accumulator *a = call->accumulator;
	int64 *words = ced_vector_begin(result, g->batch.count);
	int ndirect = list_length(call->direct);
	NullableDatum *direct = palloc(ndirect * sizeof(NullableDatum));
	CedCarrier *carriers = palloc(ndirect * sizeof(CedCarrier));

	for (int arg = 0; arg < ndirect; arg++)
		carriers[arg] = ced_carrier(exprType(list_nth(call->aggregate->aggdirectargs, arg)));
	for (int i = 0; i < g->batch.count; i++)
	{
		NullableDatum value;

		CHECK_FOR_INTERRUPTS();
		for (int arg = 0; arg < ndirect; arg++)
			direct[arg] = ced_vector_value(
				carriers[arg], ced_formula_values(list_nth(call->direct, arg), &g->batch.rows), i);
		value = a->collection != NULL
					? ced_collection_finish(a->collection, call->aggregate, g->returned + i, direct)
					: ced_transition_finish(a->transition, call->aggregate,
											&a->states[g->returned + i], direct);
		words[i] = value.isnull ? 0 : ced_datum_word(call->carrier, value.value);
		if (value.isnull)
			ced_vector_set_null(result, i);
	}
}

static const CedExecBatch *
return_groups(Grouping *g)
{
	int count = (int) Min(g->count - g->returned, CED_PAGE_ROWS);
	CedVector **results = g->batch.vectors + g->node.outer->shape.count;

	if (g->firsts->count > 0)
		ced_row_store_read(g->firsts, NULL, g->returned, count, g->batch.vectors);
	ced_program_bind(g->direct, ced_batch_choose_all(&g->batch, count));
	MemoryContextReset(g->results);
	MemoryContextSwitchTo(g->results);
	for (int i = 0; i < g->ncalls; i++)
		if (g->calls[i].accumulator != NULL)
			finish_call(g, &g->calls[i], results[i]);
		else
			ced_states_finish(g->states, g->calls[i].number,
							  g->groups + g->returned * g->states->size, count, results[i]);
	MemoryContextSwitchTo(g->node.op.context);
	g->returned += count;
	return &g->batch;
}

static const CedExecBatch *
group_produce(CedNode *node)
{
	Grouping *g = (Grouping *) node;

	while (!g->is_returning || g->returned == g->count)
	{
		if (g->has_ended)
			return NULL;
		if (g->is_returning)
			clear_groups(g);
		g->is_returning = read_some(g);
		if (node->is_handed_over)
			return NULL;

		/* Without GROUP BY, no rows are a group too. */
		if (g->has_ended && g->count == 0 && has_strategy(node->state->plan, AGG_PLAIN))
			begin_groups(g, 1);
	}
	return return_groups(g);
}

static void
group_close(CedNode *node)
{
	ReScanExprContext(((Grouping *) node)->memory);
}

const CedNodeKind ced_group_kind = {
	.name = "Group",
	.is_possible = group_is_possible,
	.expressions = group_expressions,
	.size = sizeof(Grouping),
	.init = group_init,
	.methods = {.produce = group_produce, .open = group_open, .close = group_close}};
