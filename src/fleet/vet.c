/*
 * vet.c
 *		Values must be ones that their types can have, and entries must fit their segments.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "fleet/vet.h"
#include "format/damage.h"
#include "format/segment.h"
#include "format/short_form.h"
#include "link/message.h"
#include "store/description.h"
#include "store/segments.h"
#include "values/codec.h"

#define DESCRIPTION "the description of the table"
#define MAX_DECLARATIONS 1000

static bool
is_text(const char *bytes, size_t length)
{
	return pg_verifymbstr(bytes, (int) length, true);
}

void
ced_vet_path(const char *path)
{
	if (path[0] == '\0' || strlen(path) > CED_MAX_PATH_BYTES || strchr(path, '*') != NULL ||
		!is_text(path, strlen(path)))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("the path of an archive must be text of 1 to %d bytes, without *",
					   CED_MAX_PATH_BYTES));
}

static void
vet_type(Oid type, const char *name)
{
	if (OidIsValid(type) &&
		(type >= FirstGenbkiObjectId || !SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type)) ||
		 get_typtype(type) == TYPTYPE_PSEUDO))
		ced_damaged(name, "A column has an unknown type.");
	if (OidIsValid(type))
		ced_type_check_storable(type, name);
}

static bool
is_possible(Oid type, int64 number)
{
	switch (type)
	{
		case BOOLOID:
			return number == 0 || number == 1;
		case INT2OID:
			return number == (int16) number;
		case INT4OID:
			return number == (int32) number;
		case DATEOID:
			return IS_VALID_DATE(number) || DATE_NOT_FINITE(number);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return IS_VALID_TIMESTAMP(number) || TIMESTAMP_NOT_FINITE(number);
		default:
			return true;
	}
}

/* Types that are not built in are checked when they are read. */
static void
vet_string(CedCodec *codec, const char *bytes, size_t length, const char *name)
{
	if (codec->type == TEXTOID && !is_text(bytes, length))
		ced_damaged(name, "A string is not valid in the database's encoding.");
	if (codec->type != TEXTOID && codec->type != BYTEAOID && OidIsValid(codec->type))
		ced_bytes_datum(codec, bytes, length);
}

static void
vet_column(const Ced__ArchiveColumn *column)
{
	CedCodec codec;

	if (column->attnum < 1 || column->attnum > CED_MAX_COLUMNS ||
		(OidIsValid(column->type) == (column->type_name[0] != '\0')) ||
		Max(strlen(column->name), strlen(column->type_name)) >= NAMEDATALEN ||
		!is_text(column->name, strlen(column->name)) ||
		!is_text(column->type_name, strlen(column->type_name)))
		ced_damaged(DESCRIPTION, "A column has an impossible name or number.");
	vet_type(column->type, DESCRIPTION);
	ced_codec_init(&codec, column->type, column->typmod);
	if (column->fill != NULL && codec.kind == CED_BYTES)
		vet_string(&codec, column->fill->data.len > 0 ? (const char *) column->fill->data.data : "",
				   column->fill->data.len, DESCRIPTION);
	if (column->fill != NULL &&
		(column->fill->is_null || !is_possible(codec.type, column->fill->number)))
		ced_damaged(DESCRIPTION, "A column has an impossible default.");
}

/* No two columns may answer to one name. */
static void
vet_former_names(const Ced__ArchiveColumn *column, CedDictionaryBuilder *names)
{
	for (size_t i = 0; i < column->n_former_names; i++)
	{
		const char *name = column->former_names[i];
		uint32 count = names->dictionary.count;

		if (i >= CED_MAX_FORMER_NAMES || strlen(name) >= NAMEDATALEN ||
			ced_dictionary_add(names, name, strlen(name)) < count)
			ced_damaged(DESCRIPTION, "A column has an impossible former name.");
	}
}

void
ced_vet_description(const Ced__Description *description)
{
	const Ced__ArchiveColumn *time = ced_description_column(description, description->time_attnum);
	CedDictionaryBuilder names;

	if (strcmp(description->encoding, GetDatabaseEncodingName()) != 0 &&
		strcmp(description->encoding, "SQL_ASCII") != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the cloud's database has encoding %s, and the edge's has another",
					   GetDatabaseEncodingName()));
	if (time == NULL || !ced_is_time_type(time->type) ||
		Max(description->n_columns, Max(description->n_key, description->n_series)) >
			CED_MAX_COLUMNS)
		ced_damaged(DESCRIPTION, "It has no time column, or too many others.");
	if (description->owner != NULL && strlen(description->owner->name) >= NAMEDATALEN)
		ced_damaged(DESCRIPTION, "Its owner has an impossible name.");
	ced_dictionary_init(&names);
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *column = description->columns[i];

		vet_column(column);
		if (ced_dictionary_add(&names, column->name, strlen(column->name)) != i ||
			ced_description_column(description, column->attnum) != column)
			ced_damaged(DESCRIPTION, "It has a column twice.");
	}
	for (size_t i = 0; i < description->n_columns; i++)
		vet_former_names(description->columns[i], &names);
	for (size_t i = 0; i < description->n_dropped; i++)
		vet_column(description->dropped[i]);
	for (size_t i = 0; i < description->n_declarations; i++)
	{
		const Ced__Declaration *declaration = description->declarations[i];

		if (declaration->parent > i || declaration->source > i || i >= MAX_DECLARATIONS)
			ced_damaged(DESCRIPTION, "Its declarations are out of order, or too many.");
	}
}

static void
vet_strings(CedColumnReader *reader)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "ced value", ALLOCSET_SMALL_SIZES);
	CedVector *vector = ced_vector_create(caller, reader->column->type);
	uint64 vetted = 0;
	CedCodec codec;

	ced_codec_init(&codec, reader->column->type, -1);
	for (int page = 0; page < CED_PIECES((int) reader->nrows, CED_PAGE_ROWS); page++)
	{
		ced_column_read_page(reader, page, vector);
		MemoryContextSwitchTo(scratch);
		for (uint32 code = 0;
			 reader->dictionary.generation != vetted && code < reader->dictionary.count; code++)
		{
			const bytea *entry = ced_dictionary_entry(&reader->dictionary, code);

			CHECK_FOR_INTERRUPTS();
			vet_string(&codec, VARDATA(entry), ced_entry_length(entry),
					   reader->segment->source->name);
			MemoryContextReset(scratch);
		}
		MemoryContextSwitchTo(caller);
		vetted = reader->dictionary.generation;
	}
}

static void
vet_values(const CedSegment *segment, int number)
{
	Oid type = segment->footer->columns[number]->type;
	CedColumnReader *reader = ced_segment_column(segment, number, type);
	CedVector *vector = ced_vector_create(CurrentMemoryContext, type);

	vet_type(type, segment->source->name);
	if (vector->kind == CED_BYTES)
		vet_strings(reader);
	for (int page = 0;
		 vector->kind == CED_INTEGER && page < CED_PIECES((int) reader->nrows, CED_PAGE_ROWS);
		 page++)
	{
		const CedStats *stats = ced_column_page_stats(reader, page);
		const int64 *keys;

		/* Between an infinity and the calendar lie numbers that are neither. */
		if (stats->nvalues == 0 ||
			(is_possible(type, stats->min) && is_possible(type, stats->min + (stats->min < 0)) &&
			 is_possible(type, stats->max) && is_possible(type, stats->max - (stats->max > 0))))
			continue;
		ced_column_read_page(reader, page, vector);
		keys = ced_vector_keys(vector);
		ced_foreach_row(row, &vector->valid)
			if (!is_possible(type, keys[row]))
				ced_damaged(segment->source->name, "A value is out of its type's range.");
	}
}

void
ced_vet_bytes(CedSegmentInfo *segment, const char *bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced vetting", ALLOCSET_DEFAULT_SIZES));
	CedSource *source = ced_memory_source("the uploaded segment", bytes, segment->size);
	CedSegment *opened;
	CedSegment scratch;

	ced_short_form_expand(source, segment->checksum, CED_MAX_CHUNK_PAGES);
	opened = ced_segment_open(source, segment->checksum);
	ced_segment_audit(opened);
	segment->nrows = opened->footer->rows;
	segment->chunk_rows = opened->footer->chunk_pages * CED_PAGE_ROWS;

	scratch = *opened;
	scratch.context =
		AllocSetContextCreate(CurrentMemoryContext, "ced column", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch.context);
	for (size_t i = 0; i < opened->footer->n_columns; i++, MemoryContextReset(scratch.context))
		vet_values(&scratch, (int) i);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(opened->context);
}

static void
measure_times(CedSegmentInfo *segment, const CedSegment *opened,
			  const Ced__Description *description)
{
	int place = ced_segment_find_column(segment, (AttrNumber) description->time_attnum);
	CedColumnReader *times = ced_segment_column(
		opened, place, ced_description_column(description, description->time_attnum)->type);
	CedStats all = {0};

	for (int chunk = 0; chunk < opened->nchunks; chunk++)
		ced_stats_merge(&all, ced_column_chunk_stats(times, chunk), CED_INTEGER);
	if (all.nvalues != segment->nrows)
		ced_damaged(opened->source->name, "A row has no time.");
	segment->time_attnum = (AttrNumber) description->time_attnum;
	segment->min_time = all.min;
	segment->max_time = all.max;
}

void
ced_vet_entry(CedSegmentInfo *segment, const CedSegmentInfo *stored,
			  const Ced__Description *description)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced vetting", ALLOCSET_DEFAULT_SIZES));
	CedSegmentInfo claimed = *stored;
	bool seen[CED_MAX_COLUMNS + 1] = {false};
	const CedSegment *opened;

	claimed.checksum = segment->checksum;
	claimed.nrows = segment->nrows;
	claimed.chunk_rows = segment->chunk_rows;
	opened = ced_store_open(NULL, &claimed, SnapshotSelf);
	if (segment->size != stored->size || opened->footer->n_columns != (size_t) segment->ncolumns)
		ced_damaged(opened->source->name, "The commit gives it another size, or other columns.");
	for (int i = 0; i < segment->ncolumns; i++)
	{
		const Ced__ArchiveColumn *column = ced_description_column(description, segment->attnums[i]);
		CedCodec codec;

		if (segment->attnums[i] != 0 && seen[segment->attnums[i]])
			ced_damaged(opened->source->name, "The commit names a column twice.");
		seen[segment->attnums[i]] = true;
		if (column == NULL)
			continue;
		ced_codec_init(&codec, column->type, column->typmod);
		ced_segment_column_as(opened, i, codec.type, codec.scale);
	}
	measure_times(segment, opened, description);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}
