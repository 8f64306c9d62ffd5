# Builds a bundle's programs for ONNX Runtime with a toolchain that CMake knows, such as the NDK.

cmake_minimum_required(VERSION 3.24)
project(ci_prof_runner CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(CMAKE_ENABLE_EXPORTS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bundle")
get_filename_component(native "${CMAKE_SOURCE_DIR}" DIRECTORY)
add_compile_options("-ffile-prefix-map=${native}=native")
if(NOT APPLE)
  add_link_options("LINKER:--disable-new-dtags")
endif()
link_libraries(${CMAKE_DL_LIBS})

set(shared ../onnxruntime.cpp ../support.cpp ../isa.cpp)
add_executable(conductor ../conductor.cpp)
add_executable(runner ../runner.cpp ${shared})
if(CI_PROF_OBSERVER)
  add_executable(observer ../onnxruntime_observer.cpp ${shared})
endif()
