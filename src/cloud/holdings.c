/*
 * holdings.c
 *		Tells an edge what the cache holds, and forgets what the edge no longer has.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cloud/requests.h"
#include "format/directory.h"

void
ced_serve_probe(CedRequest *request)
{
	ProtobufCBinaryData ids = request->message->probe->ids;
	size_t count = ids.len / UUID_LEN;
	uint8 *held;

	if (count > CED_MAX_PROBE_IDS)
	{
		ced_refuse(request, "the probe names too many segments");
		return;
	}
	held = palloc(count);
	for (size_t i = 0; i < count; i++)
	{
		char *path = ced_cache_segment_path(request->directory, ids.data + i * UUID_LEN);

		CHECK_FOR_INTERRUPTS();
		held[i] = access(path, F_OK) == 0;
		pfree(path);
	}
	request->reply->held = ced_binary(held, count);
}

/* What has arrived since the edge made its lists is not garbage for being absent from them. */
static bool
spare(CedRequest *request, double changed_at)
{
	bool newer = changed_at >= request->message->inventory->listed_after;

	request->reply->spared |= newer;
	return newer;
}

/* Appends one byte to "held" for each of the table's segments, and drops all others. */
static void
reconcile_table(CedRequest *request, const char *directory, const Ced__Inventory__Table *table,
				StringInfo held)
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

		if (ced_dictionary_add(&listed, &file->id, UUID_LEN) >= count &&
			!spare(request, file->changed_at))
			ced_cache_remove(file->path);
	}
	if (files != NIL)
		ced_cache_register(directory, table->path);
}

static void
remove_table(const char *directory)
{
	ListCell *cell;

	foreach(cell, ced_cache_list_table(directory))
		ced_cache_remove(((CedCachedFile *) lfirst(cell))->path);
	(void) rmtree(directory, true);
}

static void
forget_dropped_tables(CedRequest *request)
{
	const Ced__TableRef *edge = request->message->table;
	const Ced__Inventory *inventory = request->message->inventory;
	char *prefix = psprintf(UINT64_FORMAT "_%u_", edge->cluster, edge->database);
	char *directory = ced_cache_role_directory();
	ListCell *cell;

	foreach(cell, ced_file_list(directory))
	{
		const char *name = lfirst(cell);
		const char *path = psprintf("%s/%s", directory, name);
		bool keep = strncmp(name, prefix, strlen(prefix)) != 0;
		Oid relation = keep ? InvalidOid : atooid(name + strlen(prefix));

		CHECK_FOR_INTERRUPTS();
		for (size_t i = 0; i < inventory->n_existing && !keep; i++)
			keep = inventory->existing[i] == relation;
		if (!keep && !spare(request, ced_cache_changed_at(path)))
			remove_table(path);
	}
}

void
ced_serve_inventory(CedRequest *request)
{
	const Ced__Inventory *inventory = request->message->inventory;
	Ced__TableRef edge = *request->message->table;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "ced inventory", ALLOCSET_DEFAULT_SIZES);
	StringInfoData held;

	if (Max(inventory->n_tables, inventory->n_existing) > CED_MAX_INVENTORY_TABLES)
	{
		ced_refuse(request, "the inventory names too many tables");
		return;
	}
	request->reply->file_clock = ced_cache_file_clock();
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
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(scratch);
		reconcile_table(request, ced_cache_table_directory(&edge), table, &held);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	if (inventory->sweep)
		forget_dropped_tables(request);
	request->reply->held = ced_binary(held.data, held.len);
}
