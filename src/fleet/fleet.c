/*
 * fleet.c
 *		Each archive's segments get fills of their own, of which the path is one.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "fleet/dropped.h"
#include "fleet/fleet.h"
#include "fleet/history.h"
#include "fleet/past.h"
#include "format/protobuf.h"
#include "store/description.h"

/* Widens the totals, so that they bound those of that time. */
static CedArchive *
with_past(CedArchive *archive, TimestampTz as_of, Snapshot snapshot)
{
	ListCell *cell;

	foreach(cell, archive->last_mark > as_of
					  ? ced_archived_marked(archive, as_of, DT_NOEND, INT_MAX, snapshot)
					  : NIL)
	{
		const CedArchived *segment = lfirst(cell);

		archive->rows += ced_is_kept(segment) ? segment->info.nrows : segment->info.ndeleted;
		archive->segments += ced_is_kept(segment);
		archive->bytes += ced_is_kept(segment) ? segment->info.size : 0;
		archive->min_time = Min(archive->min_time, segment->info.min_time);
		archive->max_time = Max(archive->max_time, segment->info.max_time);
	}
	return archive;
}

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

		if ((archive->segments > 0 || archive->last_mark > table->options.as_of) &&
			archive->version.token != 0 &&
			(reads_all || ced_grant_for(grants, archive->path) != NULL))
			archives = lappend(archives, with_past(archive, table->options.as_of, snapshot));
	}
	return archives;
}

Ced__Value *
ced_fleet_path(const char *path)
{
	Ced__Value *value = ced_message_new(&ced__value__descriptor);

	value->data = (ProtobufCBinaryData){strlen(path), (uint8 *) path};
	return value;
}

void
ced_fleet_adapt(const CedTable *table, const Ced__Description *description, List *attnums,
				CedSegmentInfo *segments, int count)
{
	CedOrigin *origin = unconstify(CedOrigin *, segments->origin);
	int16 *map = ced_description_map(table, description);

	Assert(count > 0 && segments[count - 1].origin == origin);
	if (description->time_attnum == 0)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("archive \"%s\" had another time column then", origin->path));
	ced_description_check_time(table, description, origin->path);
	origin->fills = palloc0(table->ncolumns * sizeof(Ced__Value *));
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *archived = description->columns[i];
		int column = ced_table_find_column(table, map[archived->attnum]);

		if (column < 0 || (attnums != NIL && !list_member_int(attnums, map[archived->attnum])))
			continue;
		ced_description_check_type(table, column, archived, origin->path);
		origin->fills[column] = archived->fill;
	}
	if (table->path_column >= 0)
		origin->fills[table->path_column] = ced_fleet_path(origin->path);
	ced_segments_renumber(segments, count, map, ced_table_time_column(table)->attnum);
	pfree(map);
}

static const Ced__Description *
description_for(const CedTable *table, const CedArchive *archive)
{
	return ced_dropped_restore(ced_archive_description(archive), table->options.as_of);
}

/* Those that have changed since, as they were.  Each has an origin of its own. */
static void
list_past(const CedTable *table, const CedArchive *archive, List *attnums, CedSegmentList *list,
		  int64 low, int64 high)
{
	const Ced__Description *description = description_for(table, archive);
	TimestampTz as_of = table->options.as_of;

	ced_history_check_reach(archive, as_of);
	foreach_ptr(CedArchived, segment,
				ced_archived_marked(archive, as_of, DT_NOEND, INT_MAX, list->snapshot))
	{
		CedSegmentInfo *info = &segment->info;

		if (info->max_time < low || info->min_time > high || !ced_history_rewind(segment, as_of))
			continue;
		ced_fleet_adapt(table, ced_past_translate(info, segment->past->description, description),
						attnums, info, 1);
		*ced_segments_append(list) = *info;
	}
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

		ced_archived_list(lfirst(cell), list, low, high, table->options.as_of);
		if (list->count > first)
			ced_fleet_adapt(table, description_for(table, lfirst(cell)), attnums,
							list->items + first, list->count - first);
		if (table->options.as_of != DT_NOEND)
			list_past(table, lfirst(cell), attnums, list, low, high);
	}
	ced_segments_sort(list);
	return list;
}
