// The peer in split_speed.py: CGAL's shape-diameter segmentation of one OFF file, at its default settings.
#include <CGAL/Exact_predicates_inexact_constructions_kernel.h>
#include <CGAL/Surface_mesh.h>
#include <CGAL/mesh_segmentation.h>

#include <iostream>

using Mesh = CGAL::Surface_mesh<CGAL::Exact_predicates_inexact_constructions_kernel::Point_3>;

int main(int argc, char** argv) {
    Mesh mesh;
    if (argc != 2 || !CGAL::IO::read_OFF(argv[1], mesh)) return 1;
    auto part = mesh.add_property_map<Mesh::Face_index, std::size_t>("f:part").first;
    std::cout << CGAL::segmentation_via_sdf_values(mesh, part) << " parts\n";
}
