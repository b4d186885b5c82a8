/*
 * dump.c
 *		Carries a cloud's archives and grants through pg_dump, as rows of ced.dump_state.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "cloud/commit.h"
#include "fleet/vet.h"
#include "link/message.h"
#include "store/segments.h"

/* A dump has the segments as they are stored, since edges know their cold ones by id. */
typedef struct Export
{
	List *grants;
	List *archives; /* the first is in hand if "begun" */
	bool begun;
	List *segments; /* CedArchiveds */
} Export;

typedef struct DumpedRow
{
	const char *kind;
	const char *fields[4];
	StringInfoData data;
} DumpedRow;

PG_FUNCTION_INFO_V1(ced_export_archives);
PG_FUNCTION_INFO_V1(ced_import_archive);

static const char *
role_name(Oid role)
{
	const char *name = GetUserNameFromId(role, true);

	return name != NULL ? name : "";
}

/* In a form that every IntervalStyle reads alike */
static const char *
history_text(const CedGrant *grant)
{
	return grant->history == NULL
			   ? "forever"
			   : psprintf("%d months %d days " INT64_FORMAT " microseconds", grant->history->month,
						  grant->history->day, grant->history->time);
}

static void
export_segment(const CedArchived *archived, DumpedRow *row)
{
	const CedSegmentInfo *segment = &archived->info;
	CedSource *source = ced_store_stored_bytes(NULL, segment, GetActiveSnapshot());
	Ced__ArchiveSegment entry = ced_entry_of(segment, CED__ARCHIVE_SEGMENT__STATE__LIVE);

	entry.past = archived->past;
	entry.data = ced_binary(palloc(segment->size), segment->size);
	source->read(source, 0, segment->size, (char *) entry.data.data);
	ced_entry_append(&row->data, &entry.base);
}

/* Returns false at the end. */
static bool
export_next(Export *export, MemoryContext lasting, DumpedRow *row)
{
	CedArchive *archive;
	Ced__Commit head = CED__COMMIT__INIT;
	MemoryContext caller;
	ListCell *cell;

	if (export->grants != NIL)
	{
		const CedGrant *grant = linitial(export->grants);

		export->grants = list_delete_first(export->grants);
		*row = (DumpedRow){"grant",
						   {grant->paths, role_name(grant->role),
							psprintf(INT64_FORMAT, grant->quota), history_text(grant)},
						   row->data};
		return true;
	}
	if (export->begun && export->segments == NIL)
	{
		export->archives = list_delete_first(export->archives);
		export->begun = false;
	}
	if (export->archives == NIL)
		return false;

	archive = linitial(export->archives);
	*row = (DumpedRow){export->begun ? "segment" : "archive",
					   {archive->path, role_name(archive->role), "", ""},
					   row->data};
	if (export->begun)
	{
		export_segment(llast(export->segments), row);
		export->segments = list_delete_last(export->segments);
		return true;
	}
	head.version = &archive->version;
	head.as_of = archive->as_of;
	head.marks = (int64[]){archive->first_mark, archive->last_mark, archive->lost_mark};
	head.n_marks = 3;
	head.history = ced_archive_history(archive);
	head.description = ced_archive_description(archive);
	ced_entry_append(&row->data, &head.base);
	caller = MemoryContextSwitchTo(lasting);
	foreach(cell, ced_archived_after(archive, NULL, INT_MAX, GetActiveSnapshot()))
		if (((CedArchived *) lfirst(cell))->expires == 0 || ced_is_kept(lfirst(cell)))
			export->segments = lappend(export->segments, lfirst(cell));
	MemoryContextSwitchTo(caller);
	return export->begun = true;
}

static void
begin_export(FunctionCallInfo fcinfo)
{
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Export *export = call->user_fctx = palloc0(sizeof(Export));

	export->grants = ced_grants_of(CED_EVERY_OWNER);
	export->archives = ced_archives_matching(NULL, GetActiveSnapshot());
	if ((export->grants != NIL || export->archives != NIL) &&
		!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to dump the archives"),
			errhint(
				"Dump as a member of pg_read_all_data, or leave them out with --exclude-table-data=ced.dump_state."));
	get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	MemoryContextSwitchTo(caller);
}

Datum
ced_export_archives(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	DumpedRow row;
	Datum fields[lengthof(row.fields)];
	Datum values[3];

	if (SRF_IS_FIRSTCALL())
		begin_export(fcinfo);
	call = SRF_PERCALL_SETUP();
	initStringInfo(&row.data);
	if (!export_next(call->user_fctx, call->multi_call_memory_ctx, &row))
		SRF_RETURN_DONE(call);

	for (size_t i = 0; i < lengthof(fields); i++)
		fields[i] = CStringGetTextDatum(row.fields[i]);
	values[0] = CStringGetTextDatum(row.kind);
	values[1] = PointerGetDatum(
		construct_array(fields, lengthof(fields), TEXTOID, -1, false, TYPALIGN_INT));
	values[2] = PointerGetDatum(cstring_to_text_with_len(row.data.data, row.data.len));
	SRF_RETURN_NEXT(call,
					HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, (bool[3]){false})));
}

static CedArchive *
import_head(const char *path, const char *role, CedCursor *in)
{
	const Ced__Commit *head = ced_entry_take(in, &ced__commit__descriptor);
	CedArchive *archive;

	ced_vet_path(path);
	ced_archive_lock(path, true);
	if (ced_archive_find(path, SnapshotSelf) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("archive \"%s\" already exists", path));
	archive = ced_archive_new(path);
	archive->role = get_role_oid(role, true);
	archive->as_of = head->as_of;
	if (head->n_marks == 3)
	{
		archive->first_mark = head->marks[0];
		archive->last_mark = head->marks[1];
		archive->lost_mark = head->marks[2];
	}
	if (head->history != NULL)
		ced_archive_set_history(archive, *head->history);
	if (head->version != NULL && head->description != NULL)
	{
		archive->version = *head->version;
		ced_archive_describe(archive, head->description);
	}
	return archive;
}

/* ced.import_archive(kind, path, role, data) */
Datum
ced_import_archive(PG_FUNCTION_ARGS)
{
	const char *path = text_to_cstring(PG_GETARG_TEXT_PP(1));
	const bytea *data = PG_GETARG_BYTEA_PP(3);
	CedEntryReader entries = {
		.in = {VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data), "a dumped archive"}};
	CedArchive *archive;

	ced_archive_check_administrator("a restore of archives");
	if (strcmp(text_to_cstring(PG_GETARG_TEXT_PP(0)), "archive") == 0)
		archive = import_head(path, text_to_cstring(PG_GETARG_TEXT_PP(2)), &entries.in);
	else if ((archive = ced_archive_require(path))->version.token != 0)
		ced_archive_restore(archive, &entries);
	ced_archive_write(archive);
	PG_RETURN_VOID();
}
