#pragma once

#include <filesystem>
#include <new>

#include "core/error.h"

namespace lockstep {

/// Inside a `catch`: whatever was thrown, as an `Error`. For the edges of the program and of the C API.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error::internal("out of memory");
  } catch (const std::filesystem::filesystem_error& error) {
    return Error::bad_input("{}: {}", error.path1().string(), error.code().message());
  } catch (const std::exception& error) {
    return Error::internal("internal fault: {}", error.what());
  } catch (...) {
    return Error::internal("internal fault: an exception of an unknown type");
  }
}

}  // namespace lockstep
