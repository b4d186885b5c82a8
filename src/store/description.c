/*
 * description.c
 *		Columns match by name, present or former, and types by their stored forms.  A table's type
 *may be wider.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "format/kernels.h"
#include "format/protobuf.h"
#include "format/segment.h"
#include "store/description.h"
#include "store/fill.h"
#include "store/stamp.h"

static Ced__ArchiveColumn *
describe_column(const CedTable *table, int number)
{
	const CedTableColumn *column = &table->columns[number];
	Ced__ArchiveColumn *result = ced_message_new(&ced__archive_column__descriptor);

	result->attnum = column->attnum;
	result->name = pstrdup(ced_table_column_name(table, number));
	result->typmod = column->codec.typmod;
	result->fill = column->fill;
	if (OidIsValid(column->codec.type))
		result->type = column->codec.base_type;
	else
		result->type_name =
			pstrdup(NameStr(((Form_pg_type) GETSTRUCT(SearchSysCacheCopy1(
								 TYPEOID, ObjectIdGetDatum(column->codec.base_type))))
								->typname));
	return result;
}

static Ced__Owner *
describe_owner(const CedTable *table)
{
	Ced__Owner *owner = ced_message_new(&ced__owner__descriptor);

	owner->oid = table->rel->rd_rel->relowner;
	owner->name = GetUserNameFromId(owner->oid, false);
	owner->stamp = ced_stamp();
	return owner;
}

Ced__Description *
ced_description_of(CedTable *table)
{
	Ced__Description *description = ced_message_new(&ced__description__descriptor);
	const CedLayout *layout = &table->layout;

	ced_fill_load(table);
	description->columns = palloc(table->ncolumns * sizeof(Ced__ArchiveColumn *));
	for (int i = 0; i < table->ncolumns; i++)
		description->columns[description->n_columns++] = describe_column(table, i);
	description->time_attnum = ced_table_time_column(table)->attnum;
	description->encoding = pstrdup(GetDatabaseEncodingName());
	description->owner = describe_owner(table);
	description->numbering = (uint64) ced_stamp() << 32 | table->relid;
	description->series = palloc(layout->nseries_columns * sizeof(uint32));
	for (int i = 0; i < layout->nseries_columns; i++)
		description->series[description->n_series++] =
			table->columns[layout->series_columns[i]].attnum;
	if (table->options.duplicates == CED_DUPLICATES_KEEP)
		return description;

	description->key = palloc((layout->nseries_columns + 1) * sizeof(uint32));
	description->key[description->n_key++] = description->time_attnum;
	for (int i = 0; i < layout->nseries_columns; i++)
		description->key[description->n_key++] = table->columns[layout->series_columns[i]].attnum;
	return description;
}

uint32
ced_description_crc(const Ced__Description *description)
{
	StringInfoData packed;

	initStringInfo(&packed);
	ced_message_append(&packed, &description->base);
	return ced_kernels->crc(packed.data, packed.len);
}

const Ced__ArchiveColumn *
ced_description_column(const Ced__Description *description, uint32 attnum)
{
	/* Unless columns have been dropped */
	if (attnum - 1 < description->n_columns && description->columns[attnum - 1]->attnum == attnum)
		return description->columns[attnum - 1];
	for (size_t i = 0; i < description->n_columns; i++)
		if (description->columns[i]->attnum == attnum)
			return description->columns[i];
	return NULL;
}

const Ced__ArchiveColumn *
ced_description_column_named(const Ced__Description *description, const char *name, bool formerly)
{
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *column = description->columns[i];

		if (strcmp(column->name, name) == 0)
			return column;
		for (size_t j = 0; formerly && j < column->n_former_names; j++)
			if (strcmp(column->former_names[j], name) == 0)
				return column;
	}
	return NULL;
}

/* Names outlast a recovery into another table, and numbers outlast a change of name. */
void
ced_description_follow_names(const Ced__Description *before, Ced__Description *after)
{
	for (size_t i = 0; i < after->n_columns; i++)
	{
		Ced__ArchiveColumn *now = after->columns[i];
		const Ced__ArchiveColumn *then = ced_description_column_named(before, now->name, true);

		CHECK_FOR_INTERRUPTS();
		if (then == NULL)
			then = ced_description_column(before, now->attnum);
		if (then == NULL || (strcmp(then->name, now->name) != 0 &&
							 ced_description_column_named(after, then->name, false) != NULL))
			continue;
		now->former_names = palloc(CED_MAX_FORMER_NAMES * sizeof(char *));
		now->n_former_names = 0;
		for (size_t j = 0; j <= then->n_former_names; j++)
		{
			char *name = j == 0 ? then->name : then->former_names[j - 1];

			if (now->n_former_names < CED_MAX_FORMER_NAMES &&
				ced_description_column_named(after, name, true) == NULL)
				now->former_names[now->n_former_names++] = name;
		}
	}
}

const char *
ced_description_option(const Ced__Description *description, const char *name)
{
	const Ced__Declaration *own = ced_description_declaration(description);

	for (size_t i = 0; own != NULL && i < own->n_options; i++)
		if (strcmp(own->options[i]->name, name) == 0)
			return own->options[i]->value;
	return NULL;
}

static bool
has_length(const Ced__ArchiveColumn *column)
{
	return (column->type == VARCHAROID || column->type == BPCHAROID) && column->typmod >= 0;
}

char *
ced_description_type_name(const Ced__ArchiveColumn *column)
{
	if (!OidIsValid(column->type))
		return column->type_name;
	return format_type_extended(
		column->type, column->type == NUMERICOID || has_length(column) ? column->typmod : -1,
		FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_ALLOW_INVALID);
}

/* A char(n) is padded to its length. */
static bool
length_fits(const Ced__ArchiveColumn *own, const Ced__ArchiveColumn *archived)
{
	return !has_length(own) ||
		   (has_length(archived) && (own->type == BPCHAROID ? archived->typmod == own->typmod
															: archived->typmod <= own->typmod));
}

void
ced_description_check_type(const CedTable *table, int column, const Ced__ArchiveColumn *archived,
						   const char *path)
{
	const Ced__ArchiveColumn *own = describe_column(table, column);

	if (!ced_type_fits(ced_stored_type(archived->type), ced_stored_type(own->type)) ||
		strcmp(own->type_name, archived->type_name) != 0 || !length_fits(own, archived) ||
		ced_decimal_scale(own->type, own->typmod) !=
			ced_decimal_scale(archived->type, archived->typmod) ||
		ced_decimal_precision(own->type, own->typmod) <
			ced_decimal_precision(archived->type, archived->typmod))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" has type %s in archive \"%s\", but %s in table \"%s\"",
					   own->name, ced_description_type_name(archived), path,
					   ced_description_type_name(own), RelationGetRelationName(table->rel)));
}

/* The table's column of the same name, or else of a former one; or -1. */
static int
column_for(const CedTable *table, const Ced__ArchiveColumn *archived)
{
	int column = ced_table_find_column(table, get_attnum(table->relid, archived->name));

	for (size_t i = 0; column < 0 && i < archived->n_former_names; i++)
		column = ced_table_find_column(table, get_attnum(table->relid, archived->former_names[i]));
	return column;
}

void
ced_description_check_time(const CedTable *table, const Ced__Description *description,
						   const char *path)
{
	const char *own = ced_table_column_name(table, table->layout.time_column);
	const Ced__ArchiveColumn *archived =
		ced_description_column(description, description->time_attnum);

	if (column_for(table, archived) != table->layout.time_column)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the time column is \"%s\" in archive \"%s\", but \"%s\" in table \"%s\"",
					   archived->name, path, own, RelationGetRelationName(table->rel)));
}

int16 *
ced_description_map(const CedTable *table, const Ced__Description *description)
{
	int16 *map = palloc0((CED_MAX_COLUMNS + 1) * sizeof(int16));

	for (size_t i = 0; i < description->n_columns; i++)
	{
		int column = column_for(table, description->columns[i]);

		if (column >= 0 && column != table->path_column)
			map[description->columns[i]->attnum] = table->columns[column].attnum;
	}
	return map;
}

void
ced_segments_renumber(CedSegmentInfo *segments, int count, const int16 *map, AttrNumber time_attnum)
{
	const int16 *last = NULL;
	int16 *mapped = NULL;

	for (CedSegmentInfo *segment = segments; segment < segments + count; segment++)
	{
		if (segment->attnums != last)
		{
			last = segment->attnums;
			mapped = palloc(segment->ncolumns * sizeof(int16));
			for (int i = 0; i < segment->ncolumns; i++)
				mapped[i] = map[last[i]];
		}
		segment->attnums = mapped;
		segment->time_attnum = time_attnum;
	}
}
