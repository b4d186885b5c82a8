/*
 * lists.c
 *		The few functions of pg_list.h that the cloud and the queue call.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

static List *
grow(List *list, NodeTag type)
{
	if (list == NIL)
	{
		list = palloc0(sizeof(List));
		list->type = type;
		list->elements = palloc(0);
	}
	list->elements = repalloc(list->elements, ++list->length * sizeof(ListCell));
	return list;
}

List *
lappend(List *list, void *datum)
{
	list = grow(list, T_List);
	llast(list) = datum;
	return list;
}

List *
lappend_oid(List *list, Oid datum)
{
	list = grow(list, T_OidList);
	llast_oid(list) = datum;
	return list;
}

List *
lappend_int(List *list, int datum)
{
	list = grow(list, T_IntList);
	llast_int(list) = datum;
	return list;
}

void
list_free(List *list)
{
}

List *
list_delete_cell(List *list, ListCell *cell)
{
	memmove(cell, cell + 1, (list->elements + --list->length - cell) * sizeof(ListCell));
	return list->length > 0 ? list : NIL;
}

List *
list_delete_nth_cell(List *list, int n)
{
	return list_delete_cell(list, &list->elements[n]);
}

static int
compare_cells(const void *left, const void *right, void *comparator)
{
	return (*(list_sort_comparator *) comparator)(left, right);
}

void
list_sort(List *list, list_sort_comparator cmp)
{
	if (list != NIL)
		qsort_arg(list->elements, list->length, sizeof(ListCell), compare_cells, &cmp);
}
