/*
 * fleet.c
 *		Each archive's segments get fills of their own, of which the path is one.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "fleet/fleet.h"
#include "format/protobuf.h"
#include "store/description.h"

List *
ced_fleet_archives(const CedTable *table, Snapshot snapshot)
{
	Oid owner = table->rel->rd_rel->relowner;
	bool reads_all = has_privs_of_role(owner, ROLE_PG_READ_ALL_DATA);
	List *grants = NIL;
	List *archives = NIL;
	ListCell *cell;

	Assert(table->options.paths != NULL);
	foreach(cell, reads_all ? NIL : ced_grants_of(CED_EVERY_OWNER))
		if (has_privs_of_role(owner, ((CedGrant *) lfirst(cell))->role))
			grants = lappend(grants, lfirst(cell));
	foreach(cell, ced_archives_matching(table->options.paths, snapshot))
	{
		CedArchive *archive = lfirst(cell);

		if (archive->segments > 0 && (reads_all || ced_grant_for(grants, archive->path) != NULL))
			archives = lappend(archives, archive);
	}
	return archives;
}

Ced__Value *
ced_fleet_path(const CedArchive *archive)
{
	Ced__Value *path = ced_message_new(&ced__value__descriptor);

	path->data = (ProtobufCBinaryData){strlen(archive->path), (uint8 *) archive->path};
	return path;
}

static void
adapt_segments(const CedTable *table, const CedArchive *archive, List *attnums,
			   CedSegmentInfo *segments, int count)
{
	const Ced__Description *description = ced_archive_description(archive);
	int16 *map = ced_description_map(table, description);
	CedOrigin *origin = unconstify(CedOrigin *, segments->origin);

	Assert(count > 0 && segments[count - 1].origin == origin);
	ced_description_check_time(table, description, archive->path);
	origin->fills = palloc0(table->ncolumns * sizeof(Ced__Value *));
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *archived = description->columns[i];
		int column = ced_table_find_column(table, map[archived->attnum]);

		if (column < 0 || (attnums != NIL && !list_member_int(attnums, map[archived->attnum])))
			continue;
		ced_description_check_type(table, column, archived, archive->path);
		origin->fills[column] = archived->fill;
	}
	if (table->path_column >= 0)
		origin->fills[table->path_column] = ced_fleet_path(archive);
	ced_segments_renumber(segments, count, map, ced_table_time_column(table)->attnum);
	pfree(map);
}

CedSegmentList *
ced_fleet_list(const CedTable *table, List *archives, List *attnums, Snapshot snapshot, int64 low,
			   int64 high)
{
	CedSegmentList *list = palloc0(sizeof(CedSegmentList));
	ListCell *cell;

	list->snapshot = snapshot;
	foreach(cell, archives)
	{
		int first = list->count;

		ced_archived_list(lfirst(cell), list, low, high);
		if (list->count > first)
			adapt_segments(table, lfirst(cell), attnums, list->items + first, list->count - first);
	}
	ced_segments_sort(list);
	return list;
}
