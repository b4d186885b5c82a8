/*
 * scan_node.c
 *		Passes a scan's batches on without making tuples, and takes wishes from above.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "fdw/scan.h"
#include "fdw/scan_node.h"
#include "plan/translate.h"
#include "server/settings.h"

#define REMEMBERED_CODES 64

typedef struct Scanning
{
	CedNode node;
	CedShape shape; /* of the scan's tuple */
	int *outputs;	/* the scan's, by column of that; -1 if it is always NULL */
	CedVector **own;
	MemoryContext values;
	CedExecBatch batch;
} Scanning;

static bool
scan_is_possible(const Plan *plan)
{
	const CedPlan *ours = ced_scan_plan_of(plan);

	return ours != NULL && ours->kind == CED_PLAN_ROWS && !ours->locks;
}

static CedScanState *
scan_state(const CedNode *node)
{
	return ((ForeignScanState *) node->state)->fdw_state;
}

static void
scan_init(CedNode *node)
{
	Scanning *s = (Scanning *) node;
	List *attnums = scan_state(node)->plan->outputs;
	bool is_narrow = ((ForeignScan *) node->state->plan)->fdw_scan_tlist != NIL;

	s->shape = ced_shape_of(((ScanState *) node->state)->ss_ScanTupleSlot->tts_tupleDescriptor,
							node->program->used);
	s->outputs = memset(palloc(s->shape.count * sizeof(int)), -1, s->shape.count * sizeof(int));
	for (int i = 0; i < list_length(attnums); i++)
		s->outputs[is_narrow ? i : list_nth_int(attnums, i) - 1] = i;
	s->own = palloc0(s->shape.count * sizeof(CedVector *));
	s->batch.vectors = palloc0(s->shape.count * sizeof(CedVector *));
	s->values = AllocSetContextCreate(CurrentMemoryContext, "ced values", ALLOCSET_DEFAULT_SIZES);
}

/* A string of a dictionary becomes the same Datum each time. */
static void
make_datums(CedCodec *codec, CedVector *from, const CedExecBatch *batch, CedVector *to)
{
	const int64 *codes;
	int first = ced_rows_next(&batch->rows, 0);
	int64 *words = ced_vector_begin(to, from->nrows);
	int recent[REMEMBERED_CODES];

	if (!from->has_nulls && ced_vector_agrees(from, first, ced_rows_end(&batch->rows)))
	{
		ced_vector_set_constant(to, from->nrows, false,
								(int64) ced_vector_datum(codec, from, first));
		return;
	}
	codes = ced_vector_keys(from);
	to->has_nulls = from->has_nulls;
	to->valid = from->valid;
	ced_rows_intersect(&to->valid, &batch->rows);
	if (ced_codec_is_plain_text(codec))
	{
		const CedDictionary dictionary = *from->dictionary;

		ced_foreach_row(row, &to->valid)
			words[row] = (int64) ced_dictionary_entry(&dictionary, (uint32) codes[row]);
		return;
	}
	memset(recent, -1, sizeof(recent));
	ced_foreach_row(row, &to->valid)
	{
		int *earlier = &recent[(uint64) codes[row] % REMEMBERED_CODES];

		words[row] = *earlier >= 0 && codes[*earlier] == codes[row]
						 ? words[*earlier]
						 : (int64) ced_vector_datum(codec, from, row);
		*earlier = row;
	}
}

static const CedExecBatch *
scan_produce(CedNode *node)
{
	Scanning *s = (Scanning *) node;
	const CedExecBatch *batch;

	MemoryContextReset(s->values);
	MemoryContextSwitchTo(s->values);
	batch = ced_scan_next_batch((ForeignScanState *) node->state);
	MemoryContextSwitchTo(node->op.context);
	if (batch == NULL)
		return NULL;
	s->batch.rows = batch->rows;
	s->batch.count = batch->count;
	s->batch.nrows = scan_state(node)->plan->outputs != NIL ? batch->vectors[0]->nrows
															: ced_rows_end(&batch->rows);
	ced_foreach_column(i, &s->shape)
	{
		int output = s->outputs[i];

		if (output >= 0 && !s->shape.columns[i].is_datum)
		{
			s->batch.vectors[i] = batch->vectors[output];
			continue;
		}
		if (s->own[i] == NULL)
			s->own[i] = ced_vector_create(node->program->memory, s->shape.columns[i].type);
		s->batch.vectors[i] = s->own[i];
		MemoryContextSwitchTo(s->values);
		if (output < 0)
			ced_vector_set_constant(s->own[i], s->batch.nrows, true, 0);
		else
			make_datums(&ced_query_output(scan_state(node)->query, output)->codec,
						batch->vectors[output], batch, s->own[i]);
		MemoryContextSwitchTo(node->op.context);
	}
	return &s->batch;
}

/* The table's column, if it is one of the series, or with "or_time" the time; else NULL. */
static const CedTableColumn *
key_column(const Scanning *s, int column, bool or_time)
{
	const CedScanState *state = scan_state(&s->node);
	const CedTable *table = state->parts.table;
	int number;

	if (s->outputs[column] < 0)
		return NULL;
	number = ced_table_find_column(
		table, (AttrNumber) list_nth_int(state->plan->outputs, s->outputs[column]));
	for (int i = 0; i < table->layout.nseries_columns; i++)
		if ((int) table->layout.series_columns[i] == number &&
			table->columns[number].codec.kind != CED_FLOAT)
			return &table->columns[number];
	return or_time && number == table->layout.time_column ? &table->columns[number] : NULL;
}

/* The packed key that would meet a wish, or NIL. */
static List *
order_key(const Scanning *s, const CedWish *wish)
{
	const CedTableColumn *column = key_column(s, wish->column, OidIsValid(wish->ordering));
	const TypeCacheEntry *type;

	if (column == NULL || !ced_equality_is_plain(column->codec.base_type, wish->collation))
		return NIL;
	type = lookup_type_cache(column->codec.base_type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	if (OidIsValid(wish->ordering) && wish->ordering != type->lt_opr &&
		wish->ordering != type->gt_opr)
		return NIL;
	return ced_order_key_pack((CedOrderKey){column->attnum, wish->collation,
											wish->ordering == type->gt_opr, wish->nulls_first});
}

static int
scan_arrange(CedNode *node, CedWish *wishes, int count)
{
	const CedScanState *state = scan_state(node);
	CedPlan *plan = state->plan;
	bool may_choose = ced_enable_ordered_scan && plan->order == NIL && plan->limit == NIL &&
					  state->tree == NULL && !node->state->plan->parallel_aware;
	MemoryContext caller = MemoryContextSwitchTo(node->state->state->es_query_cxt);
	Bitmapset *columns = NULL;
	int known = 0;

	for (; known < count && !bms_is_member(wishes[known].column, columns); known++)
	{
		List *key = order_key((Scanning *) node, &wishes[known]);

		if (key != NIL && may_choose)
			plan->order = lappend(plan->order, key);
		if (key == NIL || known >= list_length(plan->order) ||
			!equal(key, list_nth(plan->order, known)))
			break;
		columns = bms_add_member(columns, wishes[known].column);
		may_choose &= key_column((Scanning *) node, wishes[known].column, false) != NULL;
	}
	MemoryContextSwitchTo(caller);
	return known;
}

static void
scan_narrow(CedNode *node, int place, ScalarArrayOpExpr *test)
{
	CedScanState *state = scan_state(node);
	const CedTableColumn *column = key_column((Scanning *) node, place, false);
	TupleDesc desc = RelationGetDescr(state->parts.table->rel);
	ScalarArrayOpExpr *own;

	if (column == NULL || state->plan->limit != NIL || state->query != NULL)
		return;
	own = copyObject(test);
	linitial(own->args) =
		makeVar(1, column->attnum, TupleDescAttr(desc, column->attnum - 1)->atttypid,
				TupleDescAttr(desc, column->attnum - 1)->atttypmod, test->inputcollid, 0);
	if (ced_translate_predicate(ced_translator_create(state->parts.table, NULL), (Node *) own) >= 0)
		state->plan->quals = lcons(own, list_copy(state->plan->quals));
}

/* What narrowed this pass lives no longer than it does. */
static void
scan_close(CedNode *node)
{
	if (!node->is_looped)
		scan_state(node)->plan->quals = ced_scan_plan_of(node->state->plan)->quals;
}

const CedNodeKind ced_scan_kind = {.name = "Scan",
								   .is_possible = scan_is_possible,
								   .size = sizeof(Scanning),
								   .init = scan_init,
								   .methods = {.produce = scan_produce,
											   .close = scan_close,
											   .arrange = scan_arrange,
											   .narrow = scan_narrow}};
