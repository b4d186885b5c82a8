/*
 * segments.c
 *		Joins the segment format to tables, files and the manifest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "format/damage.h"
#include "format/short_form.h"
#include "store/datadir.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/shipment.h"
#include "store/stamp.h"

/* Up to both of these, a segment is not worth a file and two fsyncs. */
#define MAX_INLINE_ROWS 8192
#define MAX_INLINE_BYTES (256 * 1024)

/* What all the columns of one scan may read ahead together */
#define READ_AHEAD_BUDGET ((size_t) 8 * 1024 * 1024)

CedBatch *
ced_store_new_batch(const CedTable *table)
{
	Oid *types = palloc(table->ncolumns * sizeof(Oid));
	CedBatch *batch;

	for (int i = 0; i < table->ncolumns; i++)
		types[i] = table->columns[i].codec.type;
	batch = ced_batch_create(table->ncolumns, types);
	for (int i = 0; i < table->ncolumns; i++)
		batch->columns[i].scale = table->columns[i].codec.scale;
	return batch;
}

CedBatch *
ced_batch_like(const Ced__Footer *footer)
{
	Oid *types = palloc(footer->n_columns * sizeof(Oid));
	CedBatch *batch;

	for (size_t i = 0; i < footer->n_columns; i++)
		types[i] = footer->columns[i]->type;
	batch = ced_batch_create((int) footer->n_columns, types);
	for (int i = 0; i < batch->ncolumns; i++)
		batch->columns[i].scale = ced_column_scale(footer->columns[i]);
	return batch;
}

/* Drawing from the system's generator costs as much as the rest of a one-row INSERT. */
static pg_uuid_t
random_id(void)
{
	static pg_uuid_t supply[64];
	static int left = 0;

	if (left == 0)
	{
		if (!pg_strong_random(supply, sizeof(supply)))
			elog(ERROR, "could not generate a random segment id");
		left = lengthof(supply);
	}
	return supply[--left];
}

static void
describe_batch(const CedTable *table, const CedBatch *batch, CedSegmentInfo *info)
{
	const int64 *times = batch->columns[table->layout.time_column].numbers;
	int16 *attnums = palloc(table->ncolumns * sizeof(int16));

	Assert(batch->nrows > 0 && batch->ncolumns == table->ncolumns);
	for (int i = 0; i < table->ncolumns; i++)
		attnums[i] = table->columns[i].attnum;
	*info = (CedSegmentInfo){
		.id = random_id(),
		.min_time = times[0],
		.max_time = times[0],
		.nrows = batch->nrows,
		.chunk_rows = table->options.chunk_rows,
		.full =
			batch->nrows >= batch->max_rows / 2 || ced_batch_memory(batch) >= CED_BATCH_BYTES / 2,
		.time_attnum = ced_table_time_column(table)->attnum,
		.ncolumns = table->ncolumns,
		.attnums = attnums,
	};
	if (!table->copies_rows)
		ced_stamp_apply(&info->id);
	for (uint32 row = 1; row < batch->nrows; row++)
	{
		info->min_time = Min(info->min_time, times[row]);
		info->max_time = Max(info->max_time, times[row]);
	}
}

CedSegmentInfo *
ced_store_batch(const CedTable *table, const CedBatch *batch, bool as_file, uint32 *places)
{
	CedSegmentInfo *info = palloc(sizeof(CedSegmentInfo));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ced encoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	CedLayout layout = table->layout;
	StringInfoData bytes;

	describe_batch(table, batch, info);
	caller = MemoryContextSwitchTo(scratch);
	initStringInfo(&bytes);
	if (!as_file && batch->nrows <= MAX_INLINE_ROWS)
		layout.packing = CED_QUICK;
	as_file |= info->full;
	if (!as_file && ced_short_form_suits(batch))
	{
		info->checksum = ced_short_form_write(&bytes, batch);
		for (uint32 row = 0; places != NULL && row < batch->nrows; row++)
			places[row] = row;
	}
	else
		info->checksum = ced_segment_write_placing(&bytes, batch, &layout, places);
	info->size = bytes.len;
	MemoryContextSwitchTo(caller);
	info->bytes = ced_store_bytes(info, bytes.data, as_file);
	if (ced_has_file(info))
		ced_heat_add(&info->id, 0);
	MemoryContextDelete(scratch);
	return info;
}

char *
ced_store_segment_name(const char *table, const pg_uuid_t *id)
{
	return psprintf("segment %s of table \"%s\"",
					DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(id))), table);
}

char *
ced_store_segment_path(const CedSegmentInfo *info)
{
	CedFileName name = {.id = info->id, .xid = info->file_xid, .database = MyDatabaseId};

	return ced_datadir_path(&name);
}

static void
name_segment(void *name)
{
	errcontext("while reading %s", (char *) name);
}

/* Core reports damage to the manifest's own pages, and knows nothing of segments. */
static CedSource *
inline_source(char *name, const CedSegmentInfo *info, Snapshot snapshot)
{
	ErrorContextCallback context = {error_context_stack, name_segment, name};
	const bytea *bytes;

	error_context_stack = &context;
	bytes = info->bytes != NULL ? DatumGetByteaPCopy(PointerGetDatum(info->bytes))
								: ced_manifest_inline_bytes(info, snapshot);
	error_context_stack = context.previous;
	return ced_memory_source(name, VARDATA(bytes), ced_entry_length(bytes));
}

CedSource *
ced_store_stored_bytes(const char *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	char *name =
		ced_store_segment_name(info->origin != NULL ? info->origin->path : table, &info->id);
	CedSource *source;

	if (info->file_xid == 0)
		return inline_source(name, info, snapshot);

	source = ced_file_open(ced_store_segment_path(info), name, info->size);
	if (source == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("%s is missing", name),
				errdetail("File \"%s\" does not exist.", ced_store_segment_path(info)),
				errhint("Put the file back, fetch the cloud's copy with ced.restore_segment(), or "
						"give up its rows with ced.drop_segment()."));
	source->read_ahead = Min(source->read_ahead, READ_AHEAD_BUDGET / Max(info->ncolumns, 1));
	return source;
}

CedSource *
ced_store_source(const CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	const char *name = table != NULL ? RelationGetRelationName(table->rel) : NULL;
	CedSource *source = ced_is_cold(info)
							? ced_replica_open(ced_replica_of(table, true), ced_segment_ref(info),
											   ced_store_segment_name(name, &info->id), false)
							: ced_store_stored_bytes(name, info, snapshot);

	if (source->bytes != NULL)
		ced_short_form_expand(source, info->checksum, (int) (info->chunk_rows / CED_PAGE_ROWS));
	return source;
}

bytea *
ced_store_bytes(CedSegmentInfo *info, const char *bytes, bool as_file)
{
	as_file |= info->size > MAX_INLINE_BYTES || info->nrows > MAX_INLINE_ROWS;
	info->file_xid = as_file ? ced_datadir_create(&info->id, bytes, info->size) : 0;
	return as_file ? NULL : cstring_to_text_with_len(bytes, (int) info->size);
}

CedSegment *
ced_store_open(const CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	CedSegment *segment = ced_segment_open(ced_store_source(table, info, snapshot), info->checksum);

	ced_segment_expect_shape(segment, info->nrows, info->chunk_rows);
	return segment;
}
