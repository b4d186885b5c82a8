/*
 * description.h
 *		A table's columns as its archive knows them.
 */
#ifndef CED_DESCRIPTION_H
#define CED_DESCRIPTION_H

#include "proto/archive.pb-c.h"
#include "store/manifest.h"
#include "store/table.h"

extern Ced__Description *ced_description_of(CedTable *table);

extern uint32 ced_description_crc(const Ced__Description *description);

/* NULL if there is none. */
extern const Ced__ArchiveColumn *ced_description_column(const Ced__Description *description,
														uint32 attnum);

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
