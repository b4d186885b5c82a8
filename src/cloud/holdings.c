/*
 * holdings.c
 *		Tells edges and operators what the cache holds.
 */
#include "postgres.h"

#include <unistd.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cloud/requests.h"
#include "result.h"

void
ced_serve_probe(CedRequest *request)
{
	ProtobufCBinaryData ids = request->message->probe->ids;
	size_t count = ids.len / UUID_LEN;
	uint8 *held = palloc(count);

	for (size_t i = 0; i < count; i++)
	{
		char *path = ced_cache_segment_path(request->directory, ids.data + i * UUID_LEN);

		CHECK_FOR_INTERRUPTS();
		held[i] = access(path, F_OK) == 0;
		pfree(path);
	}
	request->reply->held = ced_binary(held, count);
}

/* Appends one byte to "held" for each of the table's segments, and drops all others. */
static void
reconcile_table(const char *directory, const Ced__Inventory__Table *table, StringInfo held)
{
	List *files = ced_cache_list_table(directory);
	double now = ced_cache_now();
	CedDictionaryBuilder listed;
	uint32 count;
	ListCell *cell;

	ced_dictionary_init(&listed);
	for (size_t i = 0; i < table->n_idle_seconds; i++)
	{
		const uint8 *id = table->ids.data + i * UUID_LEN;
		char *path = ced_cache_segment_path(directory, id);

		CHECK_FOR_INTERRUPTS();
		ced_dictionary_add(&listed, id, UUID_LEN);
		appendStringInfoChar(
			held, (char) (files != NIL && ced_cache_touch(path, now - table->idle_seconds[i])));
		pfree(path);
	}

	count = listed.dictionary.count;
	foreach(cell, files)
	{
		const CedCachedFile *file = lfirst(cell);

		if (ced_dictionary_add(&listed, &file->id, UUID_LEN) >= count)
			ced_cache_remove(file->path);
	}
	if (files != NIL)
		ced_cache_register(directory, table->path);
}

static void
forget_dropped_tables(const Ced__TableRef *edge, const Ced__Inventory *inventory)
{
	char *prefix = psprintf(UINT64_FORMAT "_%u_", edge->cluster, edge->database);
	char *directory = ced_cache_role_directory();
	ListCell *cell;

	foreach(cell, ced_file_list(directory))
	{
		const char *name = lfirst(cell);
		bool keep = strncmp(name, prefix, strlen(prefix)) != 0;
		Oid relation = keep ? InvalidOid : atooid(name + strlen(prefix));

		CHECK_FOR_INTERRUPTS();
		for (size_t i = 0; i < inventory->n_existing && !keep; i++)
			keep = inventory->existing[i] == relation;
		if (!keep)
			(void) rmtree(psprintf("%s/%s", directory, name), true);
	}
}

void
ced_serve_inventory(CedRequest *request)
{
	const Ced__Inventory *inventory = request->message->inventory;
	Ced__TableRef edge = *request->message->table;
	StringInfoData held;

	initStringInfo(&held);
	for (size_t i = 0; i < inventory->n_tables; i++)
	{
		const Ced__Inventory__Table *table = inventory->tables[i];

		if (table->ids.len != table->n_idle_seconds * UUID_LEN)
		{
			ced_refuse(request, "the inventory is malformed");
			return;
		}
		edge.relation = table->relation;
		reconcile_table(ced_cache_table_directory(&edge), table, &held);
	}
	if (inventory->sweep)
		forget_dropped_tables(&edge, inventory);
	request->reply->held = ced_binary(held.data, held.len);
}

/* The edge's database may have another encoding. */
static Datum
path_datum(char *path)
{
	if (!pg_verifymbstr(path, (int) strlen(path), true))
		for (char *at = path; *at != '\0'; at++)
			if (IS_HIGHBIT_SET(*at))
				*at = '?';
	return CStringGetTextDatum(path);
}

PG_FUNCTION_INFO_V1(ced_cached_segments);

Datum
ced_cached_segments(PG_FUNCTION_ARGS)
{
	const char *table = NULL;
	Datum values[7];
	bool nulls[7] = {false};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, ced_cache_list_all())
	{
		const CedCachedFile *file = lfirst(cell);

		if (file->database != MyDatabaseId || !ced_may_watch(file->role))
			continue;
		if (file->table != table)
		{
			char *path = ced_cache_registered_path(file->table);

			table = file->table;
			nulls[0] = path == NULL;
			values[0] = path != NULL ? path_datum(path) : 0;
			values[1] = ObjectIdGetDatum(file->role);
			values[2] = Int64GetDatum((int64) strtou64(last_dir_separator(table) + 1, NULL, 10));
		}
		values[3] = PointerGetDatum(&file->id);
		values[4] = Int64GetDatum(file->size);
		values[5] = BoolGetDatum(file->whole);
		values[6] = DirectFunctionCall1(float8_timestamptz, Float8GetDatum(file->used_at));
		ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}
