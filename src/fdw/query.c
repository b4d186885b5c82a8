/*
 * query.c
 *		Assembles the ScanSpec when a scan starts, and turns groups into tuples.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "fdw/query.h"

static void
require(bool translated)
{
	if (!translated)
		elog(ERROR, "could not translate an expression that the planner has pushed down");
}

/* For the key that was added last. */
static CedResult
result_of_key(CedTranslator *t, Node *expr, CedFinish finish)
{
	CedResult result = ced_result_of(t, finish, (int) ((Ced__GroupKey *) llast(t->keys))->expr,
									 list_length(t->keys) - 1);

	if (ced_type_kind(result.type) == CED_BYTES)
		ced_codec_init(result.codec = palloc(sizeof(CedCodec)), exprType(expr), exprTypmod(expr));
	return result;
}

static CedResult
result_of_least(CedTranslator *t, Node *expr)
{
	int state = ced_add_aggregate(t, CED__AGGREGATE__OP__MIN, list_make1(expr));

	require(state >= 0);
	return ced_result_of(t, CED_FINISH_EXTREME,
						 (int) ((Ced__Aggregate *) llast(t->aggregates))->args[0], state);
}

static void
add_keys(CedTranslator *t, const CedPlan *plan, CedResult *results)
{
	ListCell *cell;

	foreach(cell, plan->keys)
	{
		CedResult *result = &results[foreach_current_index(cell)];
		bool is_label;
		Ced__GroupKey *key = ced_translate_key(t, lfirst(cell), &is_label);

		require(key != NULL);
		t->keys = lappend(t->keys, key);
		*result =
			result_of_key(t, lfirst(cell),
						  key->window != NULL && !is_label && exprType(lfirst(cell)) != INT8OID
							  ? CED_FINISH_WINDOW
							  : CED_FINISH_KEY);
		if (ced_type_kind(result->type) == CED_FLOAT)
			*result = result_of_least(t, lfirst(cell));
	}
}

/* An output that no key reads stays NULL: only partial aggregates would have needed it. */
static void
add_collapsing_keys(CedTranslator *t, const CedPlan *plan, CedResult *results)
{
	ListCell *cell;

	foreach(cell, plan->keys)
	{
		Node *expr = lfirst(cell);
		Var *column = linitial(pull_var_clause(expr, 0));
		Ced__GroupKey *key = ced_translate_exact_key(t, expr);
		Ced__Expr__Op op;

		require(key != NULL);
		t->keys = lappend(t->keys, key);
		op = ced_translated(t, (int) key->expr)->op;
		for (int i = 0; i < list_length(plan->outputs); i++)
			if (list_nth_int(plan->outputs, i) == column->varattno &&
				results[i].finish == CED_FINISH_NULL)
				results[i] = op == CED__EXPR__OP__JSON_GET
								 ? result_of_key(t, expr, CED_FINISH_OBJECT)
							 : IsA(expr, Var) && op == CED__EXPR__OP__COLUMN
								 ? result_of_key(t, expr, CED_FINISH_KEY)
								 : result_of_least(t, (Node *) column);
	}
}

static void
add_key_for_pieces(CedTranslator *t)
{
	Ced__GroupKey *key = ced_message_new(&ced__group_key__descriptor);

	key->expr = ced_add_number(t, INT8OID, false, 0);
	key->by_chunk = true;
	t->keys = lappend(t->keys, key);
}

static void
add_groups(CedTranslator *t, const CedPlan *plan, CedQuery *query)
{
	bool collapses = plan->kind == CED_PLAN_COLLAPSED;
	int first_aggregate = list_length(collapses ? plan->outputs : plan->keys);
	ListCell *cell;

	query->nresults = first_aggregate + list_length(plan->aggregates);
	query->results = palloc0(query->nresults * sizeof(CedResult));
	(collapses ? add_collapsing_keys : add_keys)(t, plan, query->results);
	foreach(cell, plan->aggregates)
		require(ced_translate_aggregate(
			t, lfirst(cell), &query->results[first_aggregate + foreach_current_index(cell)]));

	if (t->has_trends)
		add_key_for_pieces(t);

	/* A record must have some length. */
	if (t->keys == NIL && t->aggregates == NIL)
		ced_add_aggregate(t, CED__AGGREGATE__OP__COUNT, NIL);
}

static List *
translate_columns(CedTranslator *t, List *attnums)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, attnums)
		columns =
			lappend_int(columns, (int) ced_translate_column(t, (AttrNumber) lfirst_int(cell)));
	return columns;
}

/* NULL if all rows are needed after all.  The plan's limit is LIMIT, then any OFFSET. */
static Ced__Limit *
translate_limit(CedTranslator *t, const CedPlan *plan)
{
	Ced__Limit *limit;
	int64 count = 0;
	ListCell *cell;

	foreach(cell, plan->limit)
	{
		NullableDatum term;

		require(ced_constant_value(t, lfirst(cell), &term));
		if (term.isnull ? foreach_current_index(cell) == 0
						: (uint64) DatumGetInt64(term.value) > CED_MAX_LIMIT)
			return NULL;
		count += term.isnull ? 0 : DatumGetInt64(term.value);
	}
	if (count == 0 || count > CED_MAX_LIMIT)
		return NULL;
	limit = ced_message_new(&ced__limit__descriptor);
	limit->count = (uint32) count;
	limit->newest_first = plan->newest_first;
	limit->keep_ties = plan->keep_ties;
	limit->series = ced_number_array(translate_columns(t, plan->limit_series), &limit->n_series);
	if (plan->limit_key != NULL)
	{
		int key = ced_translate_expr(t, plan->limit_key);

		require(key >= 0);
		limit->key = ced_number_array(list_make1_int(key), &limit->n_key);
		limit->nulls_first = plan->nulls_first;
	}
	return limit;
}

/* The plan's outputs, then what else its order needs. */
static List *
output_attnums(const CedPlan *plan)
{
	List *attnums = plan->kind == CED_PLAN_ROWS ? plan->outputs : NIL;
	ListCell *cell;

	foreach(cell, plan->kind == CED_PLAN_ROWS ? plan->order : NIL)
	{
		AttrNumber attnum = ced_order_key_unpack(lfirst(cell)).attnum;

		if (!list_member_int(attnums, attnum))
			attnums = lappend_int(list_copy(attnums), attnum);
	}
	return attnums;
}

static bool
check_function(Oid function, void *kind)
{
	AclResult result = ced_function_aclcheck(function);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, *(ObjectType *) kind, get_func_name(function));
	return false;
}

static bool
check_functions(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	check_functions_in_node(node, check_function,
							&(ObjectType){IsA(node, Aggref) ? OBJECT_AGGREGATE : OBJECT_FUNCTION});
	return expression_tree_walker(node, check_functions, NULL);
}

void
ced_query_check_rights(const CedPlan *plan)
{
	check_functions((Node *) list_make4(plan->quals, plan->keys, plan->aggregates, plan->limit_key),
					NULL);
}

CedQuery *
ced_query_create(const CedPlan *plan, CedTable *table, const NullableDatum *params)
{
	CedQuery *query = palloc0(sizeof(CedQuery));
	CedTranslator *t = ced_translator_create(table, params);
	List *outputs = translate_columns(t, output_attnums(plan));
	Ced__Limit *limit = translate_limit(t, plan);
	List *filter = NIL;
	Ced__ScanSpec *spec;
	ListCell *cell;

	if (plan->quals != NIL)
	{
		filter = list_make1_int(ced_translate_predicate(t, (Node *) plan->quals));
		require(linitial_int(filter) >= 0);
	}
	if (plan->kind != CED_PLAN_ROWS)
		add_groups(t, plan, query);

	query->table = table;
	query->spec = spec = ced_translator_finish(t);
	spec->outputs = ced_number_array(outputs, &spec->n_outputs);
	spec->filter = ced_number_array(filter, &spec->n_filter);
	spec->grouped = plan->kind != CED_PLAN_ROWS;
	spec->limit = limit;
	query->record = spec->grouped ? ced_record_create(spec, NULL) : NULL;
	query->columns = palloc(spec->n_columns * sizeof(CedTableColumn *));
	foreach(cell, t->columns)
		query->columns[foreach_current_index(cell)] = &table->columns[lfirst_int(cell)];
	return query;
}

static NullableDatum
key_value(const CedQuery *query, const CedResult *result)
{
	const CedKeyPart *part = &query->record->parts[result->state];

	if (part->isnull)
		return (NullableDatum){0, true};
	if (result->finish == CED_FINISH_WINDOW)
		return (NullableDatum){ced_result_datum(result, ced_window_start(part->number)), false};
	return (NullableDatum){result->codec != NULL
							   ? ced_bytes_datum(result->codec, part->bytes, part->length)
							   : ced_result_datum(result, part->number),
						   false};
}

/* The column of which a key is a member, or -1. */
static int
object_column(const Ced__ScanSpec *spec, size_t key)
{
	const Ced__Expr *expr = spec->exprs[spec->keys[key]->expr];

	return expr->op == CED__EXPR__OP__JSON_GET ? (int) spec->exprs[expr->args[0]]->column : -1;
}

/* A jsonb value is stored as a version byte and its text. */
static NullableDatum
object_value(const CedQuery *query, const CedResult *result)
{
	const Ced__ScanSpec *spec = query->spec;
	const char *separator = "";
	StringInfoData object;

	initStringInfo(&object);
	appendStringInfoString(&object, "\1{");
	for (size_t i = 0; i < spec->n_keys; i++)
	{
		const ProtobufCBinaryData *name;
		const CedKeyPart *member = &query->record->parts[i];

		if (object_column(spec, i) != object_column(spec, result->state) || member->isnull ||
			member->length == 0)
			continue;
		name = &spec->exprs[spec->keys[i]->expr]->constant->data;
		appendStringInfo(&object, "%s%.*s:", separator, (int) name->len, name->data);
		appendBinaryStringInfo(&object, member->bytes + 1, (int) member->length - 1);
		separator = ",";
	}
	appendStringInfoChar(&object, '}');
	return (NullableDatum){ced_bytes_datum(result->codec, object.data, object.len), false};
}

void
ced_query_store_group(CedQuery *query, CedCursor *records, TupleTableSlot *slot)
{
	if (records != NULL)
		ced_record_read(query->record, records);
	for (int i = 0; i < query->nresults; i++)
	{
		const CedResult *result = &query->results[i];
		NullableDatum value = {0, true};

		if (result->finish == CED_FINISH_KEY || result->finish == CED_FINISH_WINDOW)
			value = key_value(query, result);
		else if (result->finish == CED_FINISH_OBJECT)
			value = object_value(query, result);
		else if (result->finish != CED_FINISH_NULL)
			value = ced_result_value(result, query->record);
		slot->tts_values[i] = value.value;
		slot->tts_isnull[i] = value.isnull;
	}
	ExecStoreVirtualTuple(slot);
}
