/*
 * description.h
 *		A table's columns as its archive knows them.
 */
#ifndef CED_DESCRIPTION_H
#define CED_DESCRIPTION_H

#include "proto/archive.pb-c.h"
#include "store/manifest.h"
#include "store/table.h"

#define CED_MAX_FORMER_NAMES 8

/* All that it takes to read the rows.  upkeep/declaration.h adds the rest. */
extern Ced__Description *ced_description_of(CedTable *table);

/* Gives the columns of an archive's next description their former names. */
extern void ced_description_follow_names(const Ced__Description *before, Ced__Description *after);

/* That of the archived table itself.  NULL if release 0.2 has written it. */
static inline Ced__Declaration *
ced_description_declaration(const Ced__Description *description)
{
	return description->n_declarations > 0
			   ? description->declarations[description->n_declarations - 1]
			   : NULL;
}

/* The value of one of the table's options, or NULL. */
extern const char *ced_description_option(const Ced__Description *description, const char *name);

extern uint32 ced_description_crc(const Ced__Description *description);

/* NULL if there is none. */
extern const Ced__ArchiveColumn *ced_description_column(const Ced__Description *description,
														uint32 attnum);

/* Likewise.  With "formerly", also one that has had the name. */
extern const Ced__ArchiveColumn *ced_description_column_named(const Ced__Description *description,
															  const char *name, bool formerly);

/* Raises an error, which names the archive, unless the table's column can hold its values as they
 * are. */
extern void ced_description_check_type(const CedTable *table, int column,
									   const Ced__ArchiveColumn *archived, const char *path);

/* Likewise unless both are timed by the same column. */
extern void ced_description_check_time(const CedTable *table, const Ced__Description *description,
									   const char *path);

extern char *ced_description_type_name(const Ced__ArchiveColumn *column);

/* For each attribute number of the archive's, that of the table's column of the same name, or 0. */
extern int16 *ced_description_map(const CedTable *table, const Ced__Description *description);

/* Applies such a map to some segments. */
extern void ced_segments_renumber(CedSegmentInfo *segments, int count, const int16 *map,
								  AttrNumber time_attnum);

#endif
