/*
 * alter.h
 *		Does for a ced_fdw table what ALTER TABLE does for the rows of a heap.
 *
 * These run after core has changed the catalogs, and raise an error to refuse.
 */
#ifndef CED_ALTER_H
#define CED_ALTER_H

#include "catalog/pg_attribute.h"
#include "nodes/parsenodes.h"

#include "store/table.h"

/* "default_is_later" means that the statement also set a default after adding it. */
extern void ced_alter_column_added(Relation rel, AttrNumber attnum, bool default_is_later);
extern void ced_alter_default_set(Relation rel, AttrNumber attnum);

/* "converted" means that the rows fit the column's type already. */
extern void ced_alter_column_changed(Relation rel, const FormData_pg_attribute *before,
									 bool converted);

/* Follows a renamed column, or one that was dropped if "new_name" is NULL. */
extern void ced_alter_follow_column(Relation rel, const char *old_name, const char *new_name);

/* Changes an option, as ALTER would. */
extern void ced_alter_change_option(Relation rel, DefElem *action);

/* After any change: the options, the column types and the time column. */
extern void ced_alter_check_definition(Relation rel);

/* Two parts of that */
extern void ced_alter_check_columns(const CedTable *table);
extern void ced_alter_refuse_time_column(Relation rel) __attribute__((noreturn));

extern void ced_alter_validate_not_null(Relation rel, AttrNumber attnum);
extern void ced_alter_validate_check(Relation rel, const char *name);
extern void ced_alter_validate_partition(Relation rel);
extern void ced_alter_report_nulls(Relation rel, const FormData_pg_attribute *column)
	__attribute__((noreturn));

/* A virtual generated column is stored as NULL, so an expression must use its definition. */
extern bool ced_alter_is_virtual(Relation rel, AttrNumber attnum);
extern Node *ced_alter_expand_virtual(Node *node, Relation rel);

/* The numbers of the columns that are made of the type.  This needs no lock. */
extern Bitmapset *ced_alter_columns_of_type(Oid relid, Oid type);

/* Refuses new fields of a row type, or new rules of a domain, if values of it are stored. */
extern void ced_alter_check_type_unused(Oid type);

#endif
