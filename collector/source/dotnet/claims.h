// A runtime's list of claims, by which each event is taken from one session only.
#pragma once

#include "collector/source/dotnet/internal.h"

// These take the source's lock.
// Copies the providers, and returns the serial of the new claim, which comes last in precedence.
uint64_t claims_add(struct runtime *runtime, const struct provider_list *providers,
		    struct claim claim);
// Moves it to just after the claim `earlier`, ahead of all later ones.
void claims_put_behind(struct runtime *runtime, uint64_t serial, uint64_t earlier);
void claims_withdraw(struct runtime *runtime, uint64_t serial); // Its session did not start.
// Returns the time from which the window's events are taken.
uint64_t claims_open_window(struct runtime *runtime, uint64_t serial);

// These need it held.
struct claim *claims_find(struct runtime *runtime, uint64_t serial);
// Lets later claims take over from now on, and asks for its stream to be stopped.
void claims_release(struct runtime *runtime, uint64_t serial);
