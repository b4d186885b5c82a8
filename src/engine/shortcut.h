/*
 * shortcut.h
 *		Finds the groups of rows whose keys change from one row to the next.
 *
 * Building and hashing a key's bytes costs ten times what adding a row does.  So
 * this remembers the group for each tuple of numbers (for strings, codes) that it
 * has met.  It may forget any of them at any time.
 */
#ifndef CED_SHORTCUT_H
#define CED_SHORTCUT_H

#include "engine/window.h"
#include "format/vector.h"

typedef struct CedShortcut CedShortcut;

/* Lives in the current context. */
extern CedShortcut *ced_shortcut_create(int max_keys);

/* For when the groups' numbers or the codes' meanings have changed. */
extern void ced_shortcut_forget(CedShortcut *shortcut);

/* Adds one key of the next page.  "window" may be NULL. */
extern void ced_shortcut_add_key(CedShortcut *shortcut, CedVector *vector, CedWindow *window,
								 const CedRows *rows);

/* Sets groups[row] for each of "rows", asking "find" about those that are new. */
extern void ced_shortcut_find(CedShortcut *shortcut, const CedRows *rows, uint32 *groups,
							  uint32 (*find)(void *arg, int row), void *arg);

#endif
