/*
 * modify.h
 *		The callbacks of INSERT, UPDATE, DELETE and COPY.
 */
#ifndef CED_MODIFY_H
#define CED_MODIFY_H

#include "foreign/fdwapi.h"

extern void ced_modify_set_callbacks(FdwRoutine *routine);

#endif
