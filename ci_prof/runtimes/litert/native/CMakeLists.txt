# Builds a bundle's programs for LiteRT with a toolchain that CMake knows, such as the NDK.

cmake_minimum_required(VERSION 3.24)
project(ci_prof_runner CXX)

# Exporting their own symbols lets them stand in for the C library's, for a library that is loaded later.
set(CMAKE_ENABLE_EXPORTS ON)
include(../../../runners/native/programs.cmake)

add_program(runner "${native}/runner.cpp" litert.cpp)
if(CI_PROF_OBSERVER)
  add_program(observer observer.cpp litert.cpp)
endif()
