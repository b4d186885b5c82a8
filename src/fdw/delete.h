/*
 * delete.h
 *		The callbacks of a DELETE that the engine can do alone.
 */
#ifndef CED_DELETE_H
#define CED_DELETE_H

#include "foreign/fdwapi.h"

extern void ced_delete_set_callbacks(FdwRoutine *routine);

#endif
